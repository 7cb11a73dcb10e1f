import type { Chance } from '../../connectors/mysql/ddl/chance.ts';

type Sql = <Row = Record<string, unknown>>(statements: string) => Promise<Row[]>;

/** Each holds every number that a history writes. */
const TYPES = ['INT', 'BIGINT', 'VARCHAR(12)', 'DECIMAL(12, 0)', 'DOUBLE', 'TEXT'];
/** Columns with values that their usual type holds, and then with values that widen it. */
const UNTIDY = {
  flag: ['TINYINT(1)', ['0', '1'], ['2', '-1']],
  day: ['DATE', ["'2020-02-29'", "'0000-00-00'"], ["'1980-00-00'"]],
  at: ['TIME', ["'10:00:00'"], ["'-01:00:00'", "'100:00:00'"]],
} as const;
const PARTITIONS =
  'PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (6), PARTITION q VALUES LESS THAN MAXVALUE)';
/** The values that DML writes count up from here, so each is written once. */
const FIRST_VALUE = 1000;

/** Random DML and DDL on a table that moves between two names. It notes every value that DDL destroys. */
export class RandomHistory {
  readonly statements: string[] = [];
  /** Each is `id=value`. */
  readonly destroyed = new Set<string>();
  readonly names: readonly [string, string];
  #table: string;
  #columns = ['a', 'b'];
  #isPartitioned = false;
  #value = FIRST_VALUE;

  constructor(
    name: string,
    private readonly chance: Chance,
    private readonly query: Sql,
  ) {
    this.names = [name, `${name}_moved`];
    this.#table = name;
  }

  get table() {
    return this.#table;
  }

  async create() {
    const untidy = Object.entries(UNTIDY).map(([name, [type]]) => `${name} ${type}`);
    const columns = this.#columns.map((name) => `${name} ${this.chance.of(TYPES)}`);
    this.#isPartitioned = this.chance.oneIn(3);
    await this.#run(
      `CREATE TABLE ${this.#table} (id INT PRIMARY KEY, ${[...columns, ...untidy]}) ${this.#isPartitioned ? PARTITIONS : ''}`,
    );
    await this.#insert();
  }

  async step() {
    if (this.chance.below(5) < 3) return this.#change();
    const before = await this.#values();
    await this.#alter();
    const after = await this.#values();
    for (const value of before) if (!after.includes(value)) this.destroyed.add(value);
  }

  async #change() {
    const { chance } = this;
    const [t, id] = [this.#table, chance.below(12)];
    const [name, [, tidy, untidy]] = chance.of(Object.entries(UNTIDY));
    return chance.of([
      () => this.#insert(),
      () => this.#insert(),
      () => this.#run(`UPDATE ${t} SET ${chance.of(this.#columns)} = ${this.#value++} WHERE id = ${id}`),
      () =>
        this.#run(
          `UPDATE ${t} SET ${name} = ${chance.of([...(chance.oneIn(2) ? untidy : tidy)])} WHERE id >= ${id}`,
        ),
      () => this.#run(`UPDATE IGNORE ${t} SET id = ${chance.below(12)} WHERE id = ${id}`),
      () => this.#run(`DELETE FROM ${t} WHERE id = ${id}`),
    ])();
  }

  #insert() {
    const row = () => `(${[this.chance.below(12), ...this.#columns.map(() => this.#value++)]})`;
    return this.#run(`REPLACE INTO ${this.#table} (id, ${this.#columns}) VALUES ${[row(), row(), row()]}`);
  }

  #alter() {
    const { chance } = this;
    const [t, columns] = [this.#table, this.#columns];
    const [column, other, type] = [chance.of(columns), chance.of(columns), chance.of(TYPES)];
    // Few names, so that they are used again.
    const free = chance.of(
      [...'abcdefghijklmnopqrstuvwxyz'].filter((name) => !columns.includes(name)).slice(0, 2),
    );
    const alter = (clause: string, after = columns) => {
      this.#columns = after;
      return this.#run(`ALTER TABLE ${t} ${clause}`);
    };
    const without = columns.filter((name) => name !== column);
    return chance.of([
      () => alter(`ADD ${free} ${type} ${chance.of(['', 'FIRST'])}`, [...columns, free]),
      () => alter(`ADD ${free} INT DEFAULT 7`, [...columns, free]),
      () =>
        without.length > 0
          ? alter(`DROP ${column}`, without)
          : alter(`DROP ${column}, ADD ${column} ${type}`),
      () => alter(`RENAME COLUMN ${column} TO ${free}`, [...without, free]),
      () =>
        alter(
          column === other
            ? 'FORCE'
            : `RENAME COLUMN ${column} TO ${other}, RENAME COLUMN ${other} TO ${column}`,
        ),
      () => alter(`MODIFY ${column} ${type}`),
      () => alter(`MODIFY id ${chance.of(['SMALLINT', 'INT', 'BIGINT'])}`),
      () => (this.#isPartitioned ? alter('TRUNCATE PARTITION p') : this.#run(`TRUNCATE ${t}`)),
      () => this.#run(`TRUNCATE ${t}`),
      () => this.#run(`DROP TABLE ${t}`).then(() => this.create()),
      () => this.#run(`RENAME TABLE ${t} TO ${(this.#table = this.names.find((name) => name !== t)!)}`),
      // The steps of gh-ost.
      () => {
        const kept = ['id', ...without, ...Object.keys(UNTIDY)];
        this.#columns = [...without, free];
        return this
          .#run(`CREATE TABLE _${t}_gho LIKE ${t}; ALTER TABLE _${t}_gho DROP ${column}, ADD ${free} ${type};
          INSERT INTO _${t}_gho (${kept}) SELECT ${kept} FROM ${t}; RENAME TABLE ${t} TO _${t}_del, _${t}_gho TO ${t}; DROP TABLE _${t}_del`);
      },
    ])();
  }

  async #values() {
    return valuesOf(await this.query(`SELECT id, ${this.#columns} FROM ${this.#table}`));
  }

  #run(statement: string) {
    this.statements.push(statement);
    return this.query(statement);
  }
}

/** The values in these rows that DML wrote, each as `id=value`. */
export function valuesOf(rows: readonly Record<string, unknown>[]) {
  return rows.flatMap(({ id, ...row }) =>
    Object.values(row)
      .map(Number)
      .filter((value) => value >= FIRST_VALUE)
      .map((value) => `${id}=${value}`),
  );
}

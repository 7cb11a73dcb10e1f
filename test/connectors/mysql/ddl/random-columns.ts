import type { ColumnDefinition } from '../../../../src/connectors/mysql/catalog/definition.ts';
import type { Chance } from './chance.ts';

export const COLLATIONS =
  `utf8mb4_0900_ai_ci utf8mb4_bin utf8mb4_general_ci utf8mb4_0900_as_cs utf8_general_ci
  utf8mb3_bin UTF8MB3_UNICODE_CI latin1_swedish_ci latin1_bin ascii_general_ci gbk_chinese_ci ucs2_general_ci
  utf16_bin utf32_general_ci cp1251_general_ci sjis_japanese_ci binary`.split(/\s+/);
const LABELS = [
  'a',
  'b',
  'c',
  'B',
  'new ',
  "it's",
  'x"y',
  'back\\slash',
  '1',
  '2',
  '',
  'two\nlines',
  '%_',
  '?',
  '/*',
];
const RARE_LABELS = ['é', '中', '😀', 'a,b', '€'];
const INTEGERS = [
  'TINYINT|INT1',
  'SMALLINT|INT2',
  'MEDIUMINT|MIDDLEINT|INT3',
  'INT|INTEGER|INT4',
  'BIGINT|INT8',
];
const BLOB_SIZES = ['TINY', '', 'MEDIUM', 'LONG'];

/** Writes column types and attributes. `text` quotes a string for the session. */
export class RandomColumns {
  constructor(
    private readonly chance: Chance,
    private readonly text: (value: string) => string,
  ) {}

  /** A character set, a collation, or both. */
  collation(equals = '') {
    const { chance } = this;
    const collation = chance.of(chance.oneIn(2) ? COLLATIONS : COLLATIONS.slice(0, 7));
    const quote = (name: string) => chance.pick(name, name, `'${name}'`, `\`${name}\``);
    const charset = `${chance.pick('CHARSET', 'CHARACTER SET', 'CHAR SET')} ${equals} ${quote(collation.split('_')[0])}`;
    const collate = `COLLATE ${equals} ${quote(collation)}`;
    return chance.pick(charset, collate, `${charset} ${collate}`);
  }

  anyColumn() {
    const { chance } = this;
    const [type, ...defaults] = chance.of([this.#number, this.#string, this.#string, this.#other]).call(this);
    return `${type} ${this.#attributes(defaults)}`;
  }

  /** Much the same type as this one, so that its values may well be kept. */
  resembling(column: ColumnDefinition) {
    const { chance } = this;
    const { kind, size, scale, length, collation, unsigned, nullable, filledBy } = column;
    const near = (value: number, most: number) =>
      Math.max(0, Math.min(most, value + chance.of([-1, 0, 0, 1, 2])));
    const sign = unsigned !== chance.oneIn(5) ? 'UNSIGNED' : '';
    const wider = collation.replace(/^utf8mb3.*/, 'utf8mb4_bin');
    const collate = chance.oneIn(6) ? this.collation() : `COLLATE ${chance.pick(collation, wider)}`;
    const members = column.members.map((label) => label ?? '😀');
    const labels = chance.of([
      members,
      [...members, 'z'],
      ['y', ...members],
      chance.shuffled(members),
      members.slice(1),
    ]);
    const blob = `${BLOB_SIZES[near(kind === 'blob' ? size - 1 : 0, 3)]}TEXT ${collate}`;
    const sized = () => `${chance.pick(kind, kind, 'CHAR', 'VARCHAR')}(${near(length, 300)}) ${collate}`;
    const types: Partial<Record<typeof kind, string>> = {
      integer: `${INTEGERS[near(Math.min(size, 5) - 1, 4)].split('|')[0]} ${sign}`,
      decimal: `DECIMAL(${near(size, 35)}, ${near(scale, 30)}) ${sign}`,
      float: `${chance.pick('FLOAT', 'FLOAT(7, 2)', 'DOUBLE')} ${sign}`,
      double: `${chance.pick('FLOAT', 'DOUBLE(7, 2)', 'DOUBLE')} ${sign}`,
      bit: `BIT(${near(size, 64)})`,
      char: chance.pick(sized, sized, blob),
      varchar: chance.pick(sized, sized, blob),
      blob,
    };
    const labelled = members.length > 0 ? `${kind}(${labels.map(this.text).join()}) ${collate}` : undefined;
    const type = types[kind] ?? labelled ?? (/time/.test(kind) ? `${kind}(${near(size, 6)})` : kind);
    const counts = kind === 'integer' && (filledBy === 'counter' || chance.oneIn(8));
    return `${type} ${nullable !== chance.oneIn(4) ? 'NULL' : 'NOT NULL'} ${counts ? 'AUTO_INCREMENT UNIQUE' : ''}`;
  }

  #number() {
    const { chance } = this;
    const type = chance.pick(
      () => chance.of(chance.of(INTEGERS).split('|')) + chance.rarely(3, '(1)', '(11)'),
      () => chance.pick('TINYINT(1)', 'INT', 'BIGINT'),
      () =>
        chance.pick('DECIMAL', 'DEC', 'NUMERIC', 'FIXED') +
        chance.pick('', '(0)', '(8)', '(6,2)', '(35, 30)'),
      () => chance.pick('FLOAT', 'FLOAT4') + chance.rarely(2, '(24)', '(25)', '(7,3)'),
      () => chance.pick('DOUBLE', 'DOUBLE PRECISION', 'REAL', 'FLOAT8') + chance.rarely(3, '(9,2)'),
    );
    const sign = chance.rarely(3, 'UNSIGNED', 'SIGNED', 'ZEROFILL', 'SIGNED UNSIGNED', 'UNSIGNED ZEROFILL');
    return [
      `${type} ${sign}`,
      '1',
      "'2'",
      '+3',
      '-1',
      '1.5',
      '.5',
      '1e+1',
      'TRUE',
      '0x1',
      "b'1'",
      '(1 + (2))',
    ];
  }

  #string() {
    const { chance } = this;
    const length = `(${chance.of([0, 1, 5, 5, 20, 20, 63, 64, 255, 300, 22_000, 70_000])})`;
    const charset = chance.pick('', '', this.collation(), () =>
      chance.pick(
        'BINARY',
        'ASCII',
        'UNICODE',
        'BYTE',
        'ASCII BINARY',
        'BINARY UNICODE',
        `BINARY ${this.collation()}`,
      ),
    );
    const national = chance.pick(
      'NCHAR',
      'NATIONAL CHAR',
      'NATIONAL CHARACTER VARYING',
      'NVARCHAR',
      'NCHAR VARCHAR',
    );
    const type = chance.pick(
      `${chance.pick('CHAR', 'CHARACTER')}${chance.pick('', '(4)', '(255)')} ${charset}`,
      `${chance.pick('VARCHAR', 'VARCHARACTER', 'CHAR VARYING', 'CHARACTER VARYING')}${length} ${charset}`,
      `VARCHAR(20) ${charset}`,
      `${national}(7) ${chance.rarely(3, 'BINARY', 'COLLATE utf8_unicode_ci')}`,
      chance.pick('BINARY', 'BINARY(3)', `VARBINARY${length}`, 'LONG VARBINARY', `BLOB${length}`, 'TINYBLOB'),
      `${chance.pick(`${chance.of(BLOB_SIZES)}TEXT`, `TEXT${length}`, 'LONG', 'LONG VARCHAR', 'LONG CHAR VARYING')} ${charset}`,
      () => `ENUM(${this.#labels(260)}) ${charset}`,
      () => `SET(${this.#labels(chance.of([9, 25, 33]))}) ${charset}`,
    );
    return [
      type,
      "'a'",
      "_latin1'a'",
      "N'a'",
      "'' 'a'",
      "x'61'",
      '_binary 0x61',
      "(CONCAT('a', ''))",
      "('a')",
    ];
  }

  #labels(many: number) {
    const { chance } = this;
    if (chance.oneIn(12)) return Array.from({ length: many }, (_, number) => `'m${number}'`).join();
    const labels = chance.shuffled(LABELS).slice(0, 1 + chance.below(4));
    if (chance.oneIn(5)) labels.push(chance.of(RARE_LABELS));
    return (
      labels.map(this.text).join() + chance.rarely(6, ", x'6869'", ', 0x7A7A', ", b'1110001'", ', 0xC3A9')
    );
  }

  #other() {
    const { chance } = this;
    const fraction = chance.pick('', '', '(0)', '(3)', '(6)');
    const now = chance.pick(`CURRENT_TIMESTAMP${fraction}`, `NOW${fraction || '()'}`, `LOCALTIME${fraction}`);
    const moments = [now, `${now} ON UPDATE ${now}`, "TIMESTAMP '2020-01-02 03:04:05'"];
    return chance.of([
      [`TIMESTAMP${fraction}`, ...moments],
      [`DATETIME${fraction}`, ...moments],
      [`TIME${fraction}`, "'-1:02:03'"],
      ['DATE', "DATE '2020-02-29'"],
      [chance.pick('YEAR', 'YEAR(4)', 'YEAR UNSIGNED', 'SQL_TSI_YEAR'), '2001'],
      [chance.pick('BIT', 'BIT(9)', 'BIT(64)', 'BOOL', 'BOOLEAN', 'SERIAL'), "b'1'"],
      ['JSON', '(JSON_ARRAY())'],
      [
        chance.pick('GEOMETRY', 'POINT SRID 0', 'MULTIPOLYGON', 'GEOMCOLLECTION', 'VECTOR', 'VECTOR(3)'),
        'NULL',
      ],
    ]);
  }

  #attributes(defaults: string[]) {
    const { chance } = this;
    const harmless = chance.rarely(
      3,
      `COMMENT ${this.text(chance.of(LABELS))}`,
      'VISIBLE',
      'INVISIBLE',
      'COLUMN_FORMAT FIXED',
      'STORAGE DISK',
      'CHECK (1 > 0)',
      'CONSTRAINT CHECK (2*/*x*/3) NOT ENFORCED',
      "SECONDARY_ENGINE_ATTRIBUTE = '{}'",
      'NOT SECONDARY',
    );
    const attributes = [
      chance.rarely(2, 'NULL', 'NOT NULL'),
      chance.rarely(12, 'NULL', 'NOT NULL'),
      chance.rarely(4, 'DEFAULT NULL', `DEFAULT ${chance.of(defaults)}`, `DEFAULT ${chance.of(defaults)}`),
      chance.rarely(
        25,
        'UNIQUE',
        'UNIQUE KEY',
        'KEY',
        'PRIMARY KEY',
        'AUTO_INCREMENT UNIQUE',
        'SERIAL DEFAULT VALUE',
      ),
      harmless,
    ];
    const reference = chance.rarely(
      30,
      'REFERENCES _other (id) MATCH FULL ON UPDATE SET NULL ON DELETE NO ACTION',
    );
    return `${chance.shuffled(attributes).join(' ')} ${reference}`;
  }
}

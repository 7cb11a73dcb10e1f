import { displayName, type TableName } from '../../../../src/table/schema.ts';
import { applyDdl } from '../../../../src/connectors/mysql/ddl/apply.ts';
import type { Knowledge, TableState } from '../../../../src/connectors/mysql/ddl/outcome.ts';
import { DEFAULT_SESSION, type Session } from '../../../../src/connectors/mysql/ddl/session.ts';

/** The least catalog that can follow DDL. It tracks every table whose name does not start with `_`. */
export class KnownTables implements Knowledge {
  readonly tables = new Map<string, { name: TableName; state: TableState }>();
  readonly collations = new Map<string, string | undefined>([['db', 'utf8mb4_0900_ai_ci']]);

  constructor(readonly ignoresCase = false) {}

  tracks({ table }: TableName) {
    return !table.startsWith('_');
  }

  table(name: TableName) {
    if (!this.tracks(name)) throw new Error(`${displayName(name)} is not tracked`);
    return this.tables.get(displayName(name))?.state;
  }

  tablesIn(database: string) {
    return [...this.tables.values()].map(({ name }) => name).filter((name) => name.database === database);
  }

  defaultCollation(database: string) {
    return this.collations.get(database);
  }

  set(name: TableName, state: TableState) {
    if (state) this.tables.set(displayName(name), { name, state });
    else this.tables.delete(displayName(name));
  }

  apply(sql: string, session: Partial<Session> = {}) {
    const outcome = applyDdl(sql, { ...DEFAULT_SESSION, database: 'db', ...session }, this);
    for (const { name, after } of outcome.tables) this.set(name, after);
    if (outcome.database) this.collations.set(outcome.database.name, outcome.database.collation);
    return outcome;
  }
}

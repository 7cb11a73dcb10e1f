import { isTransient, refusal } from '../../../base/errors.ts';
import { displayName, type TableName } from '../../../table/schema.ts';
import type { Connection } from '../client/connection.ts';
import { readLogStatus, requireVisible } from '../client/server-status.ts';
import type { GtidSet } from '../wire/gtid-set.ts';
import { isAtOrPast, type LogOffset } from '../wire/log-offset.ts';
import { accessTo } from './access.ts';
import type { Catalog, CatalogUpdates } from './catalog.ts';
import type { TableDefinition } from './definition.ts';
import { describeDatabases, listTables, readDefinition } from './describe.ts';

/** A definition, undefined if there is no such table, or an error that DDL later in the binlog may explain. */
type Answer = { readonly definition: TableDefinition | undefined } | { readonly error: unknown };

interface Description {
  readonly tables: Map<string, Answer & { readonly name: TableName }>;
  readonly databases: Map<string, string>;
  readonly high: LogOffset;
}

/**
 * Asks the server for the definitions that the binlog does not tell. They are read between the same two marks as a
 * chunk of rows, and hold once the reader has reached the second without meeting DDL on them.
 */
export class Describer {
  #description: Description | undefined;

  constructor(private readonly catalog: Catalog) {}

  get finished(): boolean {
    return this.catalog.databases !== undefined && this.catalog.undescribed.length === 0;
  }

  /** Does nothing if a description is waiting. The reader must stand between transactions, at `passed`. */
  async fetch(connection: Connection, passed: GtidSet): Promise<void> {
    const { catalog } = this;
    if (this.#description || this.finished) return;
    await requireVisible(connection, passed);
    const visible = new Set((await listTables(connection)).map((name) => catalog.idOf(name)));
    const tables: Description['tables'] = new Map();
    for (const name of catalog.undescribed) {
      const read = visible.has(catalog.idOf(name))
        ? readDefinition(connection, name)
        : requireAbsent(connection, name);
      const answer = await read.then(
        (definition): Answer => ({ definition }),
        (error: unknown): Answer => {
          if (isTransient(error)) throw error;
          return { error };
        },
      );
      if ('definition' in answer && answer.definition) await catalog.prepare(answer.definition);
      tables.set(catalog.idOf(name), { ...answer, name });
    }
    const described = [...(await describeDatabases(connection))];
    const databases = new Map(described.map(([name, collation]) => [catalog.fold(name), collation]));
    this.#description = { tables, databases, high: await readLogStatus(connection) };
  }

  /** Discards the descriptions that later DDL may have made stale. */
  follow({ touched, databases }: CatalogUpdates): void {
    for (const name of touched) this.#description?.tables.delete(this.catalog.idOf(name));
    for (const name of databases) this.#description?.databases.delete(name);
  }

  isReady(place: LogOffset): boolean {
    return this.#description !== undefined && isAtOrPast(place, this.#description.high);
  }

  /** Hands the description to the catalog, once `isReady`, between transactions. */
  release(): void {
    const { catalog } = this;
    const { tables, databases } = this.#description!;
    this.#description = undefined;
    catalog.databases = new Map([...(catalog.databases ?? []), ...databases]);
    for (const answer of tables.values()) {
      if ('error' in answer) throw answer.error;
      const { name, definition } = answer;
      if (definition) catalog.copy({ name, definition, copy: {} });
      else catalog.drop(name, undefined);
    }
  }

  /** Discards the pending description, because its high mark does not apply to another server. */
  disconnect(): void {
    this.#description = undefined;
  }
}

/** A table that this user cannot see must not be taken for one that was dropped. A view counts as no table. */
async function requireAbsent(connection: Connection, name: TableName): Promise<undefined> {
  if ((await accessTo(connection, name)) !== 'denied') return;
  const { username, names } = connection.server;
  throw refusal(
    `${displayName(name)} is selected, and ${username} may not read it. Grant SELECT on it, or name it in ${names.exclude}.`,
  );
}

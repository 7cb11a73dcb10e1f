import { TailraceError } from '../../../base/errors.ts';
import { displayName, tableId, type TableName } from '../../../cdc/schema.ts';
import type { DdlEffect } from '../binlog/statement.ts';
import type { TableMap } from '../binlog/table-map.ts';
import { type CaptureOptions, START_AGAIN } from '../options.ts';
import type { Charsets } from '../values/charsets.ts';
import type { Misfits } from '../values/misfits.ts';
import { type CapturedTable, captureTable } from './captured-table.ts';
import type { TableDefinition } from './definition.ts';
import { isSelected } from './describe.ts';

export interface CatalogSettings {
  readonly capture: CaptureOptions;
  readonly charsets: Charsets;
  readonly misfits: Misfits;
  /** With no server to ask, a table is defined by its first table map. */
  readonly learnsFromLog: boolean;
  /** The server's lower_case_table_names is not 0. */
  readonly ignoresCase: boolean;
}

/** The captured tables, as they were defined when they were first read. Anything that would change one is refused. */
export class Catalog {
  /** Replaced, never changed, so that a position can hold on to it. */
  definitions: readonly TableDefinition[] = [];
  readonly #tables = new Map<string, CapturedTable>();

  constructor(
    readonly settings: CatalogSettings,
    definitions: readonly TableDefinition[],
  ) {
    for (const definition of definitions) this.#add(definition);
  }

  get tables(): CapturedTable[] {
    return [...this.#tables.values()];
  }

  find(name: TableName): CapturedTable | undefined {
    return this.#tables.get(this.#fold(tableId(name)));
  }

  selects({ database, table }: TableName): boolean {
    const folded = { database: this.#fold(database), table: this.#fold(table) };
    return this.find(folded) !== undefined || isSelected(this.settings.capture, folded);
  }

  /** The table whose rows follow this map. It must be one that `selects` accepts. */
  resolve(map: TableMap): CapturedTable {
    const table = this.find(map) ?? this.#learn(map);
    const { columns } = table.definition;
    const same = (logged: TableMap['columns'][number], index: number): boolean => {
      const { kind, size, scale, unsigned, name } = columns[index]!;
      return (
        logged.kind === kind &&
        logged.size === size &&
        logged.scale === scale &&
        (kind !== 'integer' || logged.unsigned === unsigned) &&
        (map.definition?.columns[index]!.name ?? name) === name
      );
    };
    if (map.columns.length === columns.length && map.columns.every(same)) return table;
    throw this.#schemaChange(map, 'has other columns in the binlog than when it was first read');
  }

  checkDdl({ changed, created, renamedTo, droppedDatabase }: DdlEffect, sql: string): void {
    const quoted = `by this statement: ${sql.length > 500 ? `${sql.slice(0, 500)}...` : sql}\n`;
    const dropped = this.definitions.filter(
      ({ database }) => this.#fold(database) === this.#fold(droppedDatabase ?? ''),
    );
    const hit = [...changed, ...dropped].find((name) => this.find(name));
    if (hit) throw this.#schemaChange(hit, `was changed ${quoted}`);
    const newNames = this.settings.learnsFromLog ? renamedTo : [...created, ...renamedTo];
    const added = newNames.find((name) => this.selects(name) && !this.find(name));
    if (added) throw this.newTable(added, `was created ${quoted}`);
  }

  newTable(name: TableName, what: string): TailraceError {
    return this.#refusal(name, what, 'Adding a table to a job that has started');
  }

  #schemaChange(name: TableName, what: string): TailraceError {
    return this.#refusal(name, what, 'Following a schema change (DDL)');
  }

  #refusal(name: TableName, what: string, feature: string): TailraceError {
    return new TailraceError(
      'unsupported',
      `${displayName(name)} ${what}${what.endsWith('\n') ? '' : '. '}${feature} is not supported. To go on with the ` +
        `other tables, name this one in ${this.settings.capture.names.exclude}. To have it too, ${START_AGAIN}.`,
    );
  }

  #learn(map: TableMap): CapturedTable {
    if (!this.settings.learnsFromLog)
      throw this.newTable(map, 'has rows in the binlog, but was not visible at the start');
    if (!map.definition) {
      throw new TailraceError(
        'config',
        `The binlog has no column names for ${displayName(map)}. An archive must be written with binlog_row_metadata = FULL.`,
      );
    }
    if (map.definition.key.length === 0) {
      throw new TailraceError(
        'config',
        `${displayName(map)} has no primary key. Name it in ${this.settings.capture.names.exclude}.`,
      );
    }
    return this.#add(map.definition);
  }

  #add(definition: TableDefinition): CapturedTable {
    const { capture, charsets, misfits } = this.settings;
    const table = captureTable(definition, capture, charsets, misfits);
    this.#tables.set(this.#fold(tableId(definition)), table);
    this.definitions = [...this.definitions, definition];
    return table;
  }

  #fold(name: string): string {
    return this.settings.ignoresCase ? name.toLowerCase() : name;
  }
}

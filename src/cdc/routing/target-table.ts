import { isDeepStrictEqual } from 'node:util';
import { appendReshaped } from '../cast.ts';
import { ChangeBatch } from '../change-batch.ts';
import { displayName, tableId, type TableName, tableNameOf, type TableSchema } from '../schema.ts';
import type { CopyCause, Notice, TableEvent } from '../table-event.ts';
import { indexOfName } from '../target-schema.ts';
import { type Member, type MergeSettings, MergeStep, type Standing } from './merge-step.ts';
import type { Redefinition } from './source-table.ts';

/** Plain data. Source tables are named by their `tableId`. */
export interface SavedTarget {
  readonly members: readonly string[];
  /** Those that the source has yet to begin a copy of. */
  readonly due: readonly string[];
  /** The only source table that it has ever had. Undefined once there was a second: it is merged from then on. */
  readonly sole: string | undefined;
  /** It has rows of a table that is no longer routed to it. */
  readonly hasStrangers: boolean;
  /** Of a merged table only. */
  readonly schema: TableSchema | undefined;
}

/** What has happened to a source table. With `leave`, it is no longer selected, or no longer routed here. */
export type News = Redefinition | Notice | { readonly kind: 'leave'; readonly table: TableName };

/** A table of the sink, and the source tables that are routed to it. With only one, it hears all that happens to that. */
export class TargetTable {
  readonly #members = new Map<string, Member>();
  #sole: string | undefined;
  #hasStrangers: boolean;
  #schema: TableSchema | undefined;

  constructor(
    readonly name: TableName,
    saved: SavedTarget,
    standingOf: (id: string) => Standing,
    private readonly settings: MergeSettings,
  ) {
    for (const id of saved.members) {
      const standing = standingOf(id);
      const isDue = standing !== 'paused' && saved.due.includes(id);
      this.#members.set(id, { schema: undefined, standing: isDue ? 'due' : standing });
    }
    [this.#sole, this.#hasStrangers, this.#schema] = [saved.sole, saved.hasStrangers, saved.schema];
  }

  static unmerged(source: string, members: readonly string[]): SavedTarget {
    return { members, due: [], sole: source, hasStrangers: false, schema: undefined };
  }

  get saved(): SavedTarget {
    const members = [...this.#members.keys()];
    return {
      members,
      due: members.filter((id) => this.#members.get(id)!.standing === 'due'),
      sole: this.#sole,
      hasStrangers: this.#hasStrangers,
      schema: this.#sole === undefined ? this.#schema : undefined,
    };
  }

  has(source: string): boolean {
    return this.#members.has(source);
  }

  /** All the news between two batches at once, so that the sink does not see the steps between. */
  follow(news: readonly News[]): TableEvent[] {
    if (news.some(({ table }) => tableId(table) !== this.#sole)) this.#sole = undefined;
    if (this.#sole !== undefined)
      return news.flatMap((it) => this.#forward(it as Redefinition | Notice) ?? []);
    this.#hasStrangers ||= news.some(({ kind }) => kind === 'leave');
    const step = new MergeStep(this.name, this.#members, this.settings);
    const { schema, events } = step.run(news, this.#schema, this.#hasStrangers);
    this.#schema = schema;
    return events;
  }

  /** Undefined for rows of a copy that has been given up. */
  rowsOf(source: string, rows: ChangeBatch): ChangeBatch | undefined {
    const isDue = this.#members.get(source)!.standing === 'due';
    if (isDue && rows.role === 'copied') return undefined;
    const schema = this.#schema!;
    if (schema === rows.schema && !isDue) return rows;
    const result = this.#sole === undefined ? reshaped(rows, schema) : new ChangeBatch(schema, rows.vectors);
    return Object.assign(result, { origins: rows.origins, role: isDue ? 'ahead' : rows.role });
  }

  #forward(event: Redefinition | Notice): TableEvent | undefined {
    const id = this.#sole!;
    const member = this.#members.get(id) ?? { schema: undefined, standing: 'current' };
    const wasDue = member.standing === 'due';
    this.#members.set(id, member);
    if (event.kind !== 'define') {
      if (event.kind === 'copied' && wasDue) return undefined;
      if (event.kind === 'drop') this.#members.delete(id);
      member.standing = event.kind === 'pause' ? 'paused' : 'current';
      return { ...event, table: this.name };
    }
    const { isDue, ...definition } = event;
    const { table, copy, statement } = definition;
    const before = member.schema;
    member.schema = table;
    this.#schema = id === tableId(this.name) ? table : { ...table, ...this.name };
    if (copy) member.standing = isDue ? 'due' : 'copying';
    if (isDue)
      this.settings.log.info(
        `Filling ${displayName(this.name)} from ${displayName(tableNameOf(id))}, because ${copy!.reason}`,
      );
    // The sink has been told of this copy already.
    if (wasDue && statement === undefined && changesNothing(copy)) return undefined;
    // No behaviour objects to DDL whose effects the projection leaves out.
    const isUnseen = changesNothing(copy) && isDeepStrictEqual(before, table);
    return { ...definition, table: this.#schema, statement: isUnseen ? undefined : statement };
  }
}

function changesNothing(copy: CopyCause | undefined): boolean {
  return copy?.changedColumns?.length === 0;
}

function reshaped(rows: ChangeBatch, schema: TableSchema): ChangeBatch {
  const result = new ChangeBatch(schema, rows.length);
  const feeds = schema.columns.map(({ name }) => indexOfName(rows.schema.columns, name));
  appendReshaped(result, rows, feeds, ({ name }) => {
    throw new Error(`The widest type of ${displayName(schema)}.${name} does not hold a value`);
  });
  return result;
}

import { tableId, type TableName, tableNameOf } from '../../../table/schema.ts';
import type { RowEffect } from './alter-syntax.ts';
import type { TableChange } from './alter-table.ts';
import { type Knowledge, type TableOutcome, type TableState, UNKNOWN } from './outcome.ts';

/** A table that a statement has touched. It can move from name to name, also through untracked ones. */
interface Occupant {
  /** The id of the name that it had before the statement. */
  readonly origin: string;
  readonly change: TableChange;
}

/** The outcome of a statement whose steps build on each other. */
export class Draft {
  readonly #names = new Map<string, { name: TableName; occupant: Occupant | undefined }>();

  constructor(private readonly known: Knowledge) {}

  change(name: TableName, change: TableChange): void {
    this.#put(name, { origin: tableId(name), change });
  }

  drop(name: TableName): void {
    this.#put(name, undefined);
  }

  rename(from: TableName, to: TableName): void {
    const state = this.known.tracks(from) ? this.known.table(from) : undefined;
    const occupant = this.#names.get(tableId(from))?.occupant ?? {
      origin: tableId(from),
      change: unchanged(state, 'kept'),
    };
    this.drop(from);
    this.#put(to, occupant);
  }

  outcomes(): TableOutcome[] {
    return [...this.#names]
      .filter(([, { name }]) => this.known.tracks(name))
      .map(([id, { name, occupant }]): TableOutcome => {
        if (!occupant) return { name, after: undefined, rows: 'none' };
        if (occupant.origin === id) return { name, ...occupant.change };
        const { after, formerNames } = occupant.change;
        const moved = typeof after === 'object' ? { ...after, ...name } : UNKNOWN;
        return {
          name,
          after: moved,
          rows: 'changed',
          isNew: true,
          moved: { from: tableNameOf(occupant.origin), formerNames },
        };
      });
  }

  #put(name: TableName, occupant: Occupant | undefined): void {
    this.#names.set(tableId(name), { name, occupant });
  }
}

/** For a table that keeps its definition. The statement shows that it exists, even if it was not known to. */
export function unchanged(state: TableState, rows: RowEffect): TableChange {
  if (typeof state !== 'object') return { after: UNKNOWN, rows };
  return { after: state, formerNames: state.columns.map((column) => column.name), rows };
}

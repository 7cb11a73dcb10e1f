import { TailraceError } from '../base/errors.ts';
import { show } from '../base/user-code.ts';
import { type Changes, rowsOf, type Write } from './changes.ts';
import { KeySlots } from './key-slots.ts';
import { KEY_GROUPS, keyGroup } from './keys.ts';
import { Table } from './table.ts';
import { decodeValue, encodeValue } from './value-codec.ts';

const KINDS = ['value', 'list', 'map', 'reducing', 'aggregating', 'timer', 'window'] as const;
export type TableKind = (typeof KINDS)[number];

/** State without a key is saved beside the key groups, under numbers that no group has. */
const KEYLESS_PARTS = { operator: -1, broadcast: -2 };
const KEYLESS = 0;
export type Scope = 'key' | keyof typeof KEYLESS_PARTS;

export interface TableDefinition {
  /** Messages show it as it is. */
  readonly name: string;
  readonly kind: TableKind;
  readonly scope?: Scope;
  /** What else the entries depend on, such as the size of a window. It may change while there are none. */
  readonly shape?: string;
}

export interface SavedTable extends TableDefinition {
  readonly entries: number;
}

/** Opaque bytes for each key group that has any. */
export type StateParts = ReadonlyMap<number, Uint8Array>;

/** All the state of one step. */
export class StateStore {
  readonly keys = new KeySlots();
  readonly tables = new Map<string, { definition: TableDefinition; table: Table<unknown> }>();
  readonly #keyless = new KeySlots();
  readonly #onOtherShape = new Map<string, (saved: string | undefined) => void>();

  constructor() {
    this.#keyless.select(KEYLESS);
  }

  /** `onOtherShape` replaces the refusal of entries that were saved for another shape. */
  table<Value>(
    definition: TableDefinition,
    onOtherShape?: (saved: string | undefined) => void,
  ): Table<Value> {
    if (onOtherShape) this.#onOtherShape.set(definition.name, onOtherShape);
    const table = new Table<Value>((definition.scope ?? 'key') === 'key' ? this.keys : this.#keyless);
    this.tables.set(definition.name, { definition, table: table as Table<unknown> });
    return table;
  }

  describe(): SavedTable[] {
    return Array.from(this.tables.values(), ({ definition, table }) => ({
      ...definition,
      entries: table.size,
    }));
  }

  /** What has changed since the last snapshot, or everything. */
  snapshot(everything: boolean): StateParts {
    const taken = Array.from(this.tables.values(), ({ definition, table }) => ({
      ...definition,
      changesIn: table.takeChanges(everything),
    }));
    const parts = new Map<number, Uint8Array>();
    const add = (part: number, group: number, wanted: Scope): void => {
      const tables = new Map<string, Changes>();
      for (const { name, scope = 'key', changesIn } of taken) {
        const changes = scope === wanted ? changesIn(group) : undefined;
        if (changes?.removed || changes?.written) tables.set(name, changes);
      }
      if (tables.size > 0) parts.set(part, encodePart(part, tables));
    };
    for (let group = 0; group < KEY_GROUPS; group++) add(group, group, 'key');
    for (const [scope, part] of Object.entries(KEYLESS_PARTS)) add(part, keyGroup(KEYLESS), scope as Scope);
    return parts;
  }

  /** How many removals the next snapshot of changes must hold. */
  get removals(): number {
    return [...this.tables.values()].reduce((sum, { table }) => sum + table.removals, 0);
  }

  /** Refuses saved tables that these ones would misread or leave behind. */
  checkRestorable(saved: readonly SavedTable[]): void {
    for (const { name, kind, shape, entries } of saved) {
      const now = this.tables.get(name)?.definition;
      if (!KINDS.includes(kind)) {
        throw new TailraceError(
          'state',
          `its ${name} is saved as the unknown kind ${show(kind)}. Upgrade Tailrace.`,
        );
      }
      if (now && now.kind !== kind)
        throw mismatch(`its ${name} is saved as ${kind} state, and is now ${now.kind} state`);
      if (entries === 0) continue;
      if (!now) throw mismatch(`its ${name} is saved, and the step no longer has it`);
      if (now.shape === shape) continue;
      const onOtherShape = this.#onOtherShape.get(name);
      if (!onOtherShape)
        throw mismatch(`its ${name} is saved for ${shape}, and the step now has ${now.shape}`);
      onOtherShape(shape);
    }
  }

  /** Applies one snapshot on top of those before it. */
  replay(parts: StateParts): void {
    for (const bytes of parts.values()) {
      // A table that is gone was empty in the end, or `checkRestorable` would have refused.
      const known = [...(decodeValue(bytes) as Map<string, Changes>)].filter(([name]) =>
        this.tables.has(name),
      );
      for (const [name, changes] of known) this.tables.get(name)!.table.replayRemovals(changes);
      for (const [name, changes] of known) this.tables.get(name)!.table.replayWrites(changes);
    }
    this.keys.deselect();
  }

  /** Ends a restore, and checks that it gave back as much as was saved. */
  finishReplay(saved: readonly SavedTable[]): void {
    for (const [name, { table }] of this.tables) {
      const entries = saved.find((was) => was.name === name)?.entries ?? 0;
      if (table.size !== entries)
        throw new Error(`${name} had ${entries} entries, and was restored with ${table.size}`);
      table.markSaved();
    }
  }
}

function encodePart(part: number, tables: Map<string, Changes>): Uint8Array {
  try {
    return encodeValue(tables, 'state');
  } catch (error) {
    // Once more value by value, for a message that names the key.
    for (const [name, { written }] of tables) {
      for (const [key, , value] of rowsOf<Write>(written)) {
        encodeValue(value, `in its ${name}${part < 0 ? '' : ` of the key ${show(key)}`}, value`);
      }
    }
    throw error;
  }
}

function mismatch(what: string): TailraceError {
  return new TailraceError('state', `${what}. Change the step back, or start with a new state directory.`);
}

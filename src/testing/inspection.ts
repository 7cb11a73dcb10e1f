import { refusal } from '../base/errors.ts';
import { STATE_PROPERTIES } from '../operators/process.ts';
import { copyValue } from '../state/values/copy-value.ts';
import { type Key, keyId, precedes } from '../state/keys.ts';
import type { StateStore } from '../state/store.ts';
import type { TableKind } from '../state/table/table-definition.ts';

/** One piece of a step's state: a value, a map's entry, a window's contents, a timer and so on. */
export interface StateEntry {
  /** Such as `state.count`, `window contents` or `event-time timers`. */
  readonly name: string;
  /** Undefined in operator and broadcast state. */
  readonly key: Key | undefined;
  readonly value: unknown;
  /** When it fires or expires. */
  readonly due: number | undefined;
}

/** By name, then by key, then in the key's own order. */
export function entriesOf(store: StateStore): StateEntry[] {
  return [...store.tables].flatMap(([name, { definition, table }]) => {
    const found: [entry: number, key: Key][] = [];
    table.forEach((entry, key) => found.push([entry, key]));
    found.sort(([a, aKey], [b, bKey]) => {
      const [first, second] =
        keyId(aKey) === keyId(bKey)
          ? [table.namespaceOf(a), table.namespaceOf(b)]
          : [keyId(aKey), keyId(bKey)];
      return precedes(first, second) ? -1 : 1;
    });
    return found.map(([entry, key]) => ({
      name,
      key: (definition.scope ?? 'key') === 'key' ? key : undefined,
      value: definition.kind === 'timer' ? undefined : copyValue(table.peek(entry)),
      due: table.schedule.timeOf(entry),
    }));
  });
}

/** The declared state of a `process` step by name: that of one key, or without a key that of the step. */
export function declaredState(store: StateStore, key: Key | undefined): Record<string, unknown> {
  const properties: string[] =
    key === undefined ? [STATE_PROPERTIES.operator, STATE_PROPERTIES.broadcast] : [STATE_PROPERTIES.key];
  const own = entriesOf(store).filter(
    (entry) =>
      entry.key === key || (entry.key !== undefined && key !== undefined && keyId(entry.key) === keyId(key)),
  );
  const declared = [...store.tables].filter(([name]) => properties.includes(name.split('.')[0]!));
  if (declared.length === 0) {
    throw refusal(`The step declares no ${properties.join(' or ')}. entries() shows all that it holds.`);
  }
  return Object.fromEntries(
    declared.map(([name, { definition }]) => {
      const values = own.filter((entry) => entry.name === name).map(({ value }) => value);
      return [name.slice(name.indexOf('.') + 1), assemble(definition.kind, values)];
    }),
  );
}

function assemble(kind: TableKind, values: unknown[]): unknown {
  if (kind === 'list') return values.flat();
  return kind === 'map' ? new Map(values as [Key, unknown][]) : values[0];
}

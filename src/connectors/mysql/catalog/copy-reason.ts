import { isDeepStrictEqual } from 'node:util';
import { indexOfName } from '../../../table/target-schema.ts';
import { holds, widensInPlace } from '../../../table/types.ts';
import type { TableOutcome } from '../ddl/outcome.ts';
import type { CapturedTable, ColumnTarget } from './captured-table.ts';
import { hasText } from './definition.ts';

/** Returns why a table must be copied again when it changes from `before` to `after`, or undefined if it need not be. */
export function reasonToCopy(
  before: CapturedTable,
  after: CapturedTable,
  { formerNames, rows }: TableOutcome,
  canCopy: boolean,
): string | undefined {
  if (!formerNames) return 'another table has taken its name';
  const formers = formerNames.map((name) =>
    name === undefined ? undefined : before.targets[indexOfName(before.definition.columns, name)],
  );
  const [oldKey, newKey] = [keyOf(before), keyOf(after)];
  const keepsKey =
    oldKey.length === newKey.length &&
    newKey.every(({ column, part }, place) => {
      const old = oldKey[place]!;
      return formers[column] === before.targets[old.column] && isDeepStrictEqual(part, old.part);
    });
  if (!keepsKey) return 'its primary key has changed';
  if (rows !== 'kept') return 'DDL has changed rows without logging them';
  const changed = after.targets.find(
    (target, index) => formers[index] && !readsTheSame(formers[index], target, canCopy),
  );
  return changed && `the type of ${changed.column.name} has changed`;
}

/** The columns whose values DDL may have changed. Undefined if rows may have come or gone, too. */
export function changedColumns(
  before: CapturedTable,
  after: CapturedTable,
  { formerNames, rows }: TableOutcome,
): string[] | undefined {
  if (!formerNames || rows === 'fewer' || rows === 'none') return undefined;
  const olds = before.definition.columns;
  const changed = after.definition.columns.filter((column, index) => {
    const former = formerNames[index];
    const old = former === undefined ? undefined : olds[indexOfName(olds, former)];
    // A definition has neither an expression nor the digits to which a float is rounded.
    const isOpaque =
      column.filledBy === 'expression' || (column.hasDisplayWidth && column.kind !== 'integer');
    return (
      isOpaque ||
      !isDeepStrictEqual({ ...old, name: column.name, comment: undefined }, { ...column, comment: undefined })
    );
  });
  const hasSameKey = isDeepStrictEqual(
    after.definition.key.map(({ column }) => formerNames[column]),
    before.definition.key.map(({ column }) => olds[column]!.name),
  );
  // With no such column, the rows were replaced from outside, as by IMPORT TABLESPACE.
  return hasSameKey && changed.length > 0 ? changed.map(({ name }) => name) : undefined;
}

/** `part` is all that decides how a column of the key is stored, and in which order the table is read. */
function keyOf({ definition, targets }: CapturedTable): { column: number; part: unknown }[] {
  return definition.key.map(({ column, descending }) => {
    const {
      type,
      column: { collation, members, size, scale, kind },
    } = targets[column]!;
    return {
      column,
      part: [type, descending, collation, members, kind, scale, type.name === 'STRING' && size],
    };
  });
}

/** Whether a value that is unchanged in MySQL is also unchanged in the sink. */
function readsTheSame(before: ColumnTarget, after: ColumnTarget, canCopy: boolean): boolean {
  const [old, now] = [before.column, after.column];
  // Without a copy, a field that cannot be widened keeps its type and takes the values.
  if (!(canCopy ? widensInPlace : holds)(after.type, before.type)) return false;
  if (before.type.name === 'BYTES' && hasText(old)) return old.charset === now.charset;
  // As text, a number or a time shows how many digits its column has.
  if (before.type.name !== 'STRING') return true;
  if (old.kind === 'decimal') return old.scale === now.scale;
  return !['time', 'datetime', 'timestamp'].includes(old.kind) || old.size === now.size;
}

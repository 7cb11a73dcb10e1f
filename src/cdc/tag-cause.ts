import type { Evolved } from './evolution.ts';
import type { Definition } from './table-event.ts';
import { indexOfName, type TargetSchema } from './target-schema.ts';

/** What a table is tagged before. The tag before `mirror` never expires. */
export type TagCause = 'alter' | 'truncate' | 'drop' | 'resync' | 'repair' | 'mirror';

/** Undefined if the definition destroys nothing, or only what the user has changed a rule to be rid of. */
export function tagCauseOf(
  definition: Definition,
  before: TargetSchema,
  { target, rebuilt }: Evolved,
): TagCause | undefined {
  const { statement, copy } = definition;
  if (copy?.startsMirroring) return 'mirror';
  if (copy?.takesOver || copy?.hasUnloggedDdl) return 'resync';
  if (statement === undefined) return undefined;
  const losesField = before.columns.some(({ id }) => !target.columns.some((field) => field.id === id));
  return rebuilt || losesField || (copy && !onlyFillsNewColumns(definition)) ? 'alter' : undefined;
}

function onlyFillsNewColumns({ table, formerNames, copy }: Definition): boolean {
  const isNew = (name: string): boolean =>
    formerNames !== undefined && formerNames[indexOfName(table.columns, name)] === undefined;
  return copy?.changedColumns?.every(isNew) ?? false;
}

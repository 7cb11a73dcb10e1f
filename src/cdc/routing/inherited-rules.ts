import { displayName, tableId, type TableName, tableNameOf } from '../schema.ts';
import { type ColumnHistory, maskedColumns } from './hidden-columns.ts';
import { type Rules, type TransformRule, transformRuleFor } from './rules.ts';

// What a transform hides stays hidden in a table that gets the same rows or columns: by a rename, by LIKE or by an
// exchanged partition. Like a rule, that holds for the name, whichever table has it later.

export interface Inheritance {
  /** By `tableId`, the tables whose rules hide something, the nearest first. */
  readonly ancestors: readonly string[];
  readonly history: ColumnHistory | undefined;
}

/** What a table inherits from `from`. `history` is undefined if that is not selected. */
export function inheritanceFrom(
  from: TableName,
  history: ColumnHistory | undefined,
  inherited: Inheritance | undefined,
  rules: Rules,
): Inheritance | undefined {
  const rule = transformRuleFor(rules, from);
  const ancestors = [
    ...(rule && hides(rule, history) ? [tableId(from)] : []),
    ...(inherited?.ancestors ?? []),
  ];
  return ancestors.length > 0 ? { ancestors, history: history ?? inherited?.history } : undefined;
}

/** A table's own rule, within what its ancestors' rules let through. Without one, it has that of the nearest. */
export function ruleFor(
  rules: Rules,
  table: TableName,
  inherited: Inheritance | undefined,
): TransformRule | undefined {
  const names = [table, ...(inherited?.ancestors ?? []).map(tableNameOf)];
  const [first, ...others] = new Set(names.flatMap((name) => transformRuleFor(rules, name) ?? []));
  return first && others.reduce(within, first);
}

/** For the log. Undefined if only its own rule applies. */
export function inheritanceNote(
  rules: Rules,
  table: TableName,
  inherited: Inheritance | undefined,
): string | undefined {
  const own = transformRuleFor(rules, table);
  for (const ancestor of (inherited?.ancestors ?? []).map(tableNameOf)) {
    const rule = transformRuleFor(rules, ancestor);
    if (rule && rule !== own)
      return `${rule.where}: this rule also applies to ${displayName(table)}, which came from ${displayName(ancestor)}.`;
  }
  return undefined;
}

function hides(rule: TransformRule, history: ColumnHistory | undefined): boolean {
  const { filter, projection } = rule;
  if (filter || !projection.some(({ kind }) => kind === 'all')) return true;
  if (!history?.columns) return projection.length > 1;
  return maskedColumns(rule, history).length + (history.hidden?.length ?? 0) > 0;
}

/** The `*` of `rule` stands for the projection of `outer`, and a row must pass both filters. */
function within(rule: TransformRule, outer: TransformRule): TransformRule {
  const operands = [outer.filter, rule.filter].filter((filter) => filter !== undefined);
  return {
    ...rule,
    projection: rule.projection.flatMap((item) => (item.kind === 'all' ? outer.projection : [item])),
    filter:
      operands.length < 2
        ? operands[0]
        : { kind: 'operator', name: 'AND', operands, place: operands[1]!.place },
    digest: `${rule.digest}/${outer.digest}`,
  };
}

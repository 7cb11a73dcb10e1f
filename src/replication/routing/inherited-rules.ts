import { isDeepStrictEqual } from 'node:util';
import { displayName, tableId, type TableName, tableNameOf, type TableSchema } from '../../table/schema.ts';
import type { Derivation } from '../contracts/table-event.ts';
import { type ColumnHistory, isAmong, secretColumns } from './hidden-columns.ts';
import { type Rules, type TransformRule, transformRuleFor } from './rules.ts';

/** What is known of a table's name, whichever table has it. */
export interface Inheritance {
  /** By `tableId`, the tables whose rules hide something, the nearest first. */
  readonly ancestors: readonly string[];
  readonly history: ColumnHistory | undefined;
}

/** By the `tableId` of a source table, selected or not. */
export type Inheritances = ReadonlyMap<string, Inheritance>;

/**
 * What a transform hides stays hidden in a table that gets the same rows or columns: by a rename, by LIKE or by an
 * exchanged partition. Like a rule, that holds for the name, whichever table has it later.
 */
export class InheritedRules {
  /** Replaced, never changed. */
  saved: Inheritances;

  /** `histories` has the tables that the router knows now, by `tableId`. */
  constructor(
    private readonly rules: Rules,
    saved: Inheritances = new Map(),
    private readonly histories: ReadonlyMap<string, { saved: ColumnHistory }> = new Map(),
  ) {
    this.saved = saved;
  }

  /** A table's own rule, within what its ancestors' rules let through. Without one, it has that of the nearest. */
  ruleFor(table: TableName): TransformRule | undefined {
    const [first, ...others] = new Set(
      [table, ...this.ancestorsOf(table)].flatMap((name) => transformRuleFor(this.rules, name) ?? []),
    );
    return first && others.reduce(within, first);
  }

  ancestorsOf(table: TableName): TableName[] {
    return this.saved.get(tableId(table))?.ancestors.map(tableNameOf) ?? [];
  }

  historyOf(table: TableName): ColumnHistory | undefined {
    const own = this.histories.get(tableId(table))?.saved;
    return own?.columns || own?.aliases.size ? own : this.saved.get(tableId(table))?.history;
  }

  /** For the log. Undefined if only its own rule applies. */
  noteFor(table: TableName): string | undefined {
    const own = transformRuleFor(this.rules, table);
    for (const ancestor of this.ancestorsOf(table)) {
      const rule = transformRuleFor(this.rules, ancestor);
      if (rule && rule !== own)
        return `${rule.where}: this rule also applies to ${displayName(table)}, which came from ${displayName(ancestor)} or has its columns.`;
    }
    return undefined;
  }

  /** Call it before `to` is defined anew. */
  derive({ from, to, renamed = new Map() }: Derivation): void {
    const [rule, theirs, ours] = [
      transformRuleFor(this.rules, from),
      this.historyOf(from),
      this.historyOf(to),
    ];
    const inherited = [...(rule && hides(rule, theirs) ? [from] : []), ...this.ancestorsOf(from)];
    const secret = secretColumns(this.ruleFor(from), theirs);
    const known = [...secret, ...secretColumns(this.ruleFor(to), ours)];
    const moved = [...renamed].flatMap(([name, first]) => (isAmong(known, first) ? [name] : []));
    if (inherited.length + moved.length === 0) return;
    const before = ours ?? theirs;
    const history = before && {
      ...before,
      hidden: [...new Set([...(before.hidden ?? []), ...secret, ...moved])],
    };
    const own = this.histories.get(tableId(to));
    if (own && ours === own.saved) own.saved = { ...own.saved, hidden: history!.hidden };
    this.#put(to, [...inherited, ...this.ancestorsOf(to)], history);
  }

  /** The log does not show where a table comes from if a query has filled it, or if that was in a part that was not read. */
  deriveByColumns(table: TableSchema): void {
    const names = table.columns.map(({ name }) => name);
    for (const from of Array.from(new Set([...this.histories.keys(), ...this.saved.keys()]), tableNameOf)) {
      const [rule, history] = [this.ruleFor(from), this.historyOf(from)];
      const isAlike =
        history?.columns?.length === names.length && history.columns.every((name) => isAmong(names, name));
      if (rule && isAlike && rule !== this.ruleFor(table) && hides({ ...rule, filter: undefined }, history))
        return this.derive({ from, to: table });
    }
  }

  /** Keeps what is known of a table's columns, for the next table of its name and for a new state. */
  remember(table: TableName, isDropped: boolean): void {
    const history = this.historyOf(table);
    const { aliases = new Map(), columns, hidden = [] } = history ?? {};
    const isSecret = secretColumns(this.ruleFor(table), history).length > 0;
    if (this.saved.has(tableId(table)) || (isSecret && (isDropped || aliases.size + hidden.length > 0)))
      this.#put(table, this.ancestorsOf(table), history && { aliases, columns, hidden });
  }

  #put(table: TableName, ancestors: readonly TableName[], history: ColumnHistory | undefined): void {
    const id = tableId(table);
    const next = { ancestors: [...new Set(ancestors.map(tableId))].filter((it) => it !== id), history };
    if (!isDeepStrictEqual(next, this.saved.get(id))) this.saved = new Map(this.saved).set(id, next);
  }
}

function hides(rule: TransformRule, history: ColumnHistory | undefined): boolean {
  const { filter, projection } = rule;
  if (filter || !projection.some(({ kind }) => kind === 'all')) return true;
  return history?.columns ? secretColumns(rule, history).length > 0 : projection.length > 1;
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

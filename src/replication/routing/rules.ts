import type { ExpressionSettings } from '../../table/expression/compile.ts';
import type { ProjectionItem } from '../../table/expression/parsing/parse.ts';
import type { Expression } from '../../table/expression/parsing/syntax.ts';
import type { TableName } from '../../table/schema.ts';
import type { NamePattern } from '../../table/table-pattern.ts';
import type { Route, RouteMode } from './route.ts';

/** What a pipeline does between its source and its sink: each table is transformed, and then routed. */
export interface Rules {
  readonly transforms: readonly TransformRule[];
  readonly routes: readonly Route[];
  readonly routeMode: RouteMode;
  readonly expressions: ExpressionSettings;
  /** Whether `op_ts` names the time of a change. */
  readonly hasOpTs: boolean;
}

export interface TransformRule {
  /** The file and line. */
  readonly where: string;
  readonly tables: readonly NamePattern[];
  readonly projection: readonly ProjectionItem[];
  readonly filter: Expression | undefined;
  /** Of all that decides rows and keys. Empty if the rule changes neither. The text is not kept: it can hold a secret. */
  readonly digest: string;
  readonly primaryKeys: readonly string[] | undefined;
  readonly partitionKeys: readonly string[] | undefined;
  readonly options: ReadonlyMap<string, string> | undefined;
  readonly softDeletes: boolean;
}

export function hasRules({ transforms, routes }: Rules): boolean {
  return transforms.length + routes.length > 0;
}

/** The first that matches. */
export function transformRuleFor(
  { transforms }: Rules,
  { database, table }: TableName,
): TransformRule | undefined {
  return transforms.find(({ tables }) => tables.some((pattern) => pattern.matches(database, table)));
}

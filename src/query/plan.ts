import type { DuckDBValue } from '@duckdb/node-api';
import { parseLine } from '../base/json.ts';
import type { NamedScan } from './catalog.ts';
import { identifier, literal, type Session, sqlType } from './duckdb.ts';
import { type Filter, type PlanFilter, readFilter } from './filters.ts';

// DuckDB plans the query on empty stand-ins of the tables. That plan says which columns it reads, and under which filters.

/** One read of a table in a plan. */
export interface TableRead {
  readonly columns: readonly number[];
  /** By the index of a column. A row counts only if it passes them all. */
  readonly filters: ReadonlyMap<number, Filter>;
}

/** These rewrite a plan whatever the tables hold. Others would make use of their being empty. */
const SAFE_OPTIMIZERS =
  `expression_rewriter filter_pullup filter_pushdown empty_result_pullup cte_filter_pusher
  cte_inlining deliminator unused_columns`.split(/\s+/);

/** The parts of an operator in DuckDB's serialized plan that matter here. */
interface Operator {
  readonly type: string;
  readonly children?: readonly Operator[];
  readonly function_data?: { readonly schema?: string; readonly table?: string };
  readonly column_indexes?: readonly { readonly index: number | bigint }[];
  readonly table_filters?: {
    readonly filters?: readonly { readonly key: number; readonly value: PlanFilter }[];
  };
  /** Says that the key of a filter is an index into `column_indexes`. */
  readonly table_filters_by_projection?: boolean;
}

export const qualifiedName = ({ name }: NamedScan): string =>
  `memory.${identifier(name.database)}.${identifier(name.table)}`;

/** The reads of each table. Undefined if DuckDB gives no plan for this SQL, which may then read anything. */
export async function planReads(
  { connection }: Session,
  tables: readonly NamedScan[],
  sql: string,
  parameters: readonly DuckDBValue[],
): Promise<Map<NamedScan, TableRead[]> | undefined> {
  await connection.run('BEGIN');
  try {
    for (const table of tables) {
      const columns = table.scan.columns.map(({ name, type }) => `${identifier(name)} ${sqlType(type)}`);
      await connection.run(`CREATE TABLE ${qualifiedName(table)} (${columns.join()})`);
    }
    const optimizers = (await connection.runAndReadAll('SELECT name FROM duckdb_optimizers()'))
      .getRows()
      .flat();
    const unsafe = optimizers.filter((name) => !SAFE_OPTIMIZERS.includes(name as string));
    await connection.run(`SET disabled_optimizers = ${literal(unsafe.join())}`);
    const plan = async (optimize: boolean): Promise<Operator[] | undefined> => {
      const reply = await connection.runAndReadAll(
        `SELECT json_serialize_plan($1::VARCHAR, optimize := ${optimize})`,
        [sql],
      );
      return (parseLine(reply.getRows()[0]![0] as string, 'round') as { plans?: Operator[] }).plans;
    };
    // DuckDB fails to serialize some optimized plans, such as those on its own catalog.
    const plans = (await plan(true)) ?? (await plan(false));
    return plans?.length === 1 && plans[0]!.type !== 'LOGICAL_CREATE_VIEW'
      ? readsIn(plans[0]!, tables, parameters)
      : undefined;
  } finally {
    await connection.run('ROLLBACK; RESET disabled_optimizers');
  }
}

function readsIn(
  plan: Operator,
  tables: readonly NamedScan[],
  parameters: readonly DuckDBValue[],
): Map<NamedScan, TableRead[]> | undefined {
  const reads = new Map(tables.map((table) => [table, [] as TableRead[]]));
  for (const {
    type,
    function_data: source,
    column_indexes,
    table_filters,
    table_filters_by_projection,
  } of operatorsOf(plan)) {
    if (type !== 'LOGICAL_GET' || source?.table === undefined) continue;
    const table = tables.find(
      ({ name }) =>
        name.database.toLowerCase() === source.schema?.toLowerCase() && name.table === source.table,
    );
    if (!table || !column_indexes) return undefined;
    const columns = column_indexes.map(({ index }) => Number(index));
    const filters = new Map<number, Filter>();
    for (const { key, value } of (table_filters_by_projection && table_filters?.filters) || []) {
      const column = table.scan.columns[columns[key]!];
      if (column) filters.set(columns[key]!, readFilter(value, column.type, parameters));
    }
    // A count of rows reads a column that no table has.
    reads
      .get(table)!
      .push({ columns: columns.filter((index) => index < table.scan.columns.length), filters });
  }
  return reads;
}

function* operatorsOf(operator: Operator): Generator<Operator> {
  yield operator;
  for (const child of operator.children ?? []) yield* operatorsOf(child);
}

import type { DuckDBValue } from '@duckdb/node-api';
import type { ScanFile } from '../lake/table-scan.ts';
import type { RawValue } from '../table/column-vector.ts';
import { compareValues } from '../table/runs/row-order.ts';
import type { ColumnType } from '../table/schema.ts';
import { isInteger, isText, timestampPrecision } from '../table/types.ts';
import { nanosPerUnit } from '../table/value-text.ts';
import { sqlType } from './duckdb.ts';

/** A value in a form that is the same for all widths of its type. */
type Ordered = bigint | Buffer;

/** Whether a value between these bounds can pass. A bound that is not known is undefined. */
export type Filter = (min: Ordered | undefined, max: Ordered | undefined) => boolean;

/** A filter on one column, as DuckDB's serialized plan has it. */
export interface PlanFilter {
  readonly filter_type: string;
  readonly child_filter?: PlanFilter;
  readonly child_filters?: readonly PlanFilter[];
  readonly comparison_type?: string;
  readonly constant?: PlanValue;
  readonly values?: readonly PlanValue[];
  readonly expr?: PlanExpression;
}

interface PlanValue {
  readonly type: { readonly id: string; readonly type_info?: { readonly scale?: number } | null };
  readonly value?:
    string | number | bigint | { readonly upper: number | bigint; readonly lower: number | bigint };
}

interface PlanExpression {
  readonly type: string;
  readonly identifier?: string;
  readonly children?: readonly PlanExpression[];
}

const PASSES_ALL: Filter = () => true;

/** A filter of any other kind than those here rules no file out. */
export function readFilter(filter: PlanFilter, type: ColumnType, parameters: readonly DuckDBValue[]): Filter {
  const children = (filter.child_filters ?? []).map((child) => readFilter(child, type, parameters));
  switch (filter.filter_type.replace(/^LEGACY_/, '')) {
    case 'CONJUNCTION_AND':
      return (min, max) => children.every((child) => child(min, max));
    case 'CONJUNCTION_OR':
      return (min, max) => children.some((child) => child(min, max));
    case 'OPTIONAL_FILTER':
      return readFilter(filter.child_filter!, type, parameters);
    case 'CONSTANT_COMPARISON':
      return comparison(filter.comparison_type!, constantOf(filter.constant!, type));
    case 'IN_FILTER': {
      const equalities = filter.values!.map((value) => comparison('COMPARE_EQUAL', constantOf(value, type)));
      return (min, max) => equalities.some((equality) => equality(min, max));
    }
    case 'EXPRESSION_FILTER': {
      const [left, right] = filter.expr!.children ?? [];
      if (left?.type !== 'BOUND_REF' || right?.type !== 'VALUE_PARAMETER') return PASSES_ALL;
      return comparison(filter.expr!.type, parameterOf(parameters[Number(right.identifier) - 1], type));
    }
    default:
      return PASSES_ALL;
  }
}

function comparison(operator: string, value: Ordered | undefined): Filter {
  if (value === undefined) return PASSES_ALL;
  const order = (bound: Ordered | undefined, ifUnknown: number): number =>
    bound === undefined ? ifUnknown : compareValues(bound, value);
  const filters: Record<string, Filter> = {
    COMPARE_EQUAL: (min, max) => order(min, -1) <= 0 && order(max, 1) >= 0,
    COMPARE_LESSTHAN: (min) => order(min, -1) < 0,
    COMPARE_LESSTHANOREQUALTO: (min) => order(min, -1) <= 0,
    COMPARE_GREATERTHAN: (_, max) => order(max, 1) > 0,
    COMPARE_GREATERTHANOREQUALTO: (_, max) => order(max, 1) >= 0,
  };
  return filters[operator] ?? PASSES_ALL;
}

function constantOf({ type: { id, type_info }, value }: PlanValue, type: ColumnType): Ordered | undefined {
  if (!isOrdered(type) || value === undefined) return undefined;
  if (
    type.name === 'DECIMAL'
      ? id !== 'DECIMAL' || (type_info?.scale ?? 0) !== type.scale
      : id !== sqlType(type)
  )
    return undefined;
  if (typeof value === 'string') return isText(type) ? Buffer.from(value) : undefined;
  return typeof value === 'object' ? (BigInt(value.upper) << 64n) + BigInt(value.lower) : BigInt(value);
}

function parameterOf(value: DuckDBValue | undefined, type: ColumnType): Ordered | undefined {
  if (isText(type)) return typeof value === 'string' ? Buffer.from(value) : undefined;
  const isWhole = typeof value === 'bigint' || Number.isSafeInteger(value);
  return isInteger(type) && isWhole ? BigInt(value as number | bigint) : undefined;
}

/** Floats are left out, since their bounds do not cover NaN. */
function isOrdered(type: ColumnType): boolean {
  return (
    isText(type) || isInteger(type) || ['DECIMAL', 'DATE', 'TIMESTAMP', 'TIMESTAMP_LTZ'].includes(type.name)
  );
}

/** Whether a file can have a value in a column, which is now of this type, that passes. */
export function mayPass(file: ScanFile, column: number, type: ColumnType, filter: Filter): boolean {
  const bounds = isOrdered(type) ? file.boundsOf(column) : undefined;
  if (!bounds) return true;
  const scaleOf = (of: ColumnType): number => (of.name === 'DECIMAL' ? of.scale : 0);
  const ordered = (bound: RawValue): Ordered | undefined => {
    if (bound === null || typeof bound === 'object') return bound ?? undefined;
    const precision = timestampPrecision(bounds.type);
    // DuckDB counts microseconds.
    if (precision !== undefined)
      return precision > 6 ? undefined : (BigInt(bound) * nanosPerUnit(precision)) / 1000n;
    return BigInt(bound) * 10n ** BigInt(scaleOf(type) - scaleOf(bounds.type));
  };
  return filter(ordered(bounds.min), ordered(bounds.max));
}

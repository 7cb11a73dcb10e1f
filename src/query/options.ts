import * as v from 'valibot';
import { refusal } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { type EntriesFor, give, optionsObject, parseOptions, unchecked } from '../base/option-schema.ts';
import type { S3Options } from '../storage/s3/options.ts';

/** Integers of 64 bits and more are bigints. Decimals, dates and times are text, which loses nothing. */
export type QueryValue =
  null | boolean | number | bigint | string | Buffer | QueryValue[] | { [field: string]: QueryValue };

export type QueryRow = Record<string, QueryValue>;

export type QueryParameter = null | boolean | number | bigint | string | Date | Uint8Array;

export interface QueryOptions {
  /** The values of `$1`, `$2` and so on. */
  readonly params?: readonly QueryParameter[];
  /** Reads each table that has this tag as the tag has it. */
  readonly tag?: string;
  /** Such as `'2gb'`. Beyond it, DuckDB spills to disk. It defaults to 80% of the machine's memory. */
  readonly memoryLimit?: string;
  /** How to reach a warehouse at `s3://`. A pipeline's file has its own settings. */
  readonly s3?: S3Options;
  readonly signal?: AbortSignal;
  /** Is told of a table that is still being copied. By default that goes to standard error. */
  readonly log?: Logger;
}

const OPTIONS = optionsObject({
  params: v.optional(v.array(v.unknown(), give('an array of values'))),
  tag: v.optional(v.string(give('the name of a tag'))),
  memoryLimit: v.optional(v.string(give("a size such as '2gb'"))),
  s3: unchecked<S3Options>(),
  signal: unchecked<AbortSignal>(),
  log: unchecked<Logger>(),
} satisfies EntriesFor<QueryOptions>);

export function checkQuery(lake: unknown, sql: unknown, options: unknown = {}): QueryOptions {
  if (typeof lake !== 'string' || typeof sql !== 'string')
    throw refusal(
      "A query takes a warehouse or a pipeline's file, and then SQL, as in query('warehouse', 'FROM shop.orders').",
    );
  return parseOptions(OPTIONS, options, 'the options of a query') as QueryOptions;
}

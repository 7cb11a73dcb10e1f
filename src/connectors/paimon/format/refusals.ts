import { type TailraceError, unsupported } from '../../../base/errors.ts';

/** For what Paimon's format allows and Tailrace cannot read. */
export function unreadable(feature: string): TailraceError {
  return unsupported(feature, 'Read this table with Flink or Spark.');
}

import { randomUUID } from 'node:crypto';
import { isTransient, messageOf, TailraceError } from '../../base/errors.ts';
import type { BadRecord } from '../../operators/dead-letters.ts';
import type { SplitNews } from '../../operators/time/source-head.ts';
import { MAIN_SPLIT, type Source, type SourceContext } from './source.ts';

type Batch<T> = Pick<SplitNews<T>, 'records' | 'originOf'>;

interface Count {
  readonly version: 1;
  /** Tells this object's batches from those of an earlier process. */
  readonly owner: string;
  readonly batches: number;
}

/**
 * A source whose input can be read only once, such as a stream. `next` gives its batches, and is not called again
 * before the last call is over, nor after its `'end'`, which has nothing to reject. A retry goes on where the input stands, unless records would then be missing.
 */
export function readOnce<T>(
  next: (context: Pick<SourceContext<unknown>, 'reject' | 'maxRecords' | 'log'>) => Promise<Batch<T> | 'end'>,
): Source<T, Count> {
  const owner = randomUUID();
  /** How many batches the job has been given. */
  let given = 0;
  /** It outlasts an attempt, so that what it brings goes to the next. */
  let waiting: Promise<{ batch: Batch<T> | 'end'; bad: BadRecord[] }> | undefined;
  return {
    canRewind: false,
    open(context) {
      const saved = context.positions.get(MAIN_SPLIT);
      if ((saved?.owner === owner ? saved.batches : 0) < given) {
        throw new TailraceError(
          'state',
          'it cannot rewind, so the records that it has given since the last checkpoint are lost. Give the input again from its start, with a new state and output.',
        );
      }
      return {
        async read() {
          const bad: BadRecord[] = [];
          waiting ??= next({
            ...context,
            reject: (record) => void bad.push({ ...record, raw: Buffer.from(record.raw) }),
          }).then((batch) => ({ batch, bad }));
          const result = await waiting.catch(failForGood);
          if (context.signal.aborted || result.batch === 'end') return 'end';
          waiting = undefined;
          given++;
          for (const record of result.bad) context.reject(record);
          return { ...result.batch, position: { version: 1, owner, batches: given } };
        },
      };
    },
  };
}

/** A retry cannot mend an input that is broken off. */
function failForGood(error: unknown): never {
  throw isTransient(error)
    ? new TailraceError('data', `${messageOf(error)}, and it cannot be read again.`)
    : error;
}

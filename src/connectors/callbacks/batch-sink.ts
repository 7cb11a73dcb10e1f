import { digestOf } from '../../base/full-text.ts';
import { checkFunction, checkOptions } from '../../base/options.ts';
import { type Duration, parseInteger, parseInterval } from '../../base/units.ts';
import { userFailure } from '../../base/user-code.ts';
import type { Sink, SinkWriter, WriterContext } from '../../runtime/contracts/sink.ts';

export interface BatchContext {
  readonly job: string;
  /** The id of the last checkpoint. The next one covers this batch. */
  readonly checkpoint: number;
  /** It rises with each restart. */
  readonly attempt: number;
  /** The same when just this batch comes again, and never the same for another. */
  readonly idempotencyKey: string;
  /** How many records this sink has had before the batch, since its state was new. */
  readonly offset: number;
  /** Aborted when the attempt ends. */
  readonly signal: AbortSignal;
}

export interface BatchOptions {
  /** The most records in a batch. Defaults to 1,000. */
  readonly maxRecords?: number;
  /** The longest that a record waits for its batch to fill. Defaults to `'1s'`. */
  readonly maxWait?: Duration;
}

type Consume<T> = (records: T[], context: BatchContext) => unknown;

/** Both what is staged and the receipt. */
interface Progress {
  readonly version: 1;
  readonly offset: number;
}

/** Calls a function with each batch, one at a time and at least once. A batch also ends before each checkpoint. */
export function batchSink<T>(consume: Consume<T>, options: BatchOptions = {}): Sink<T> {
  checkFunction(consume, 'The first argument of batchSink()');
  checkOptions(options, ['maxRecords', 'maxWait'], 'batchSink()');
  const maxRecords = parseInteger(options.maxRecords ?? 1000, 'The maxRecords of batchSink()', 1, 2 ** 31);
  const maxWaitMs = parseInterval(options.maxWait ?? '1s', 'The maxWait of batchSink()');
  const sink: Sink<T, Progress, Progress> = {
    atLeastOnce: true,
    openWriter: (context) => new BatchWriter(consume, maxRecords, maxWaitMs, context),
    openCommitter: () => ({ commit: ({ staged }) => staged[0]! }),
  };
  return sink as Sink<T>;
}

class BatchWriter<T> implements SinkWriter<T, Progress> {
  #batch: T[] = [];
  #timer: NodeJS.Timeout | undefined;
  /** The calls so far. After one has failed, all later ones fail with it. */
  #calls: Promise<void> = Promise.resolve();
  #checkpoint: number;
  #offset: number;
  #preparedOffset: number;

  constructor(
    private readonly consume: Consume<T>,
    private readonly maxRecords: number,
    private readonly maxWaitMs: number,
    private readonly context: WriterContext<Progress>,
  ) {
    this.#checkpoint = context.attempt;
    this.#offset = this.#preparedOffset = context.receipt?.offset ?? 0;
  }

  async write(records: readonly T[]): Promise<void> {
    await this.#calls;
    for (const record of records) if (this.#batch.push(record) >= this.maxRecords) await this.#flush();
    // The next write or checkpoint gets the failure.
    if (this.#batch.length > 0)
      this.#timer ??= setTimeout(() => void this.#flush().catch(() => undefined), this.maxWaitMs);
  }

  async prepare(checkpointId: number): Promise<Progress | undefined> {
    await this.#flush();
    const isIdle = this.#offset === this.#preparedOffset;
    [this.#checkpoint, this.#preparedOffset] = [checkpointId, this.#offset];
    return isIdle ? undefined : { version: 1, offset: this.#offset };
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await Promise.allSettled([this.#calls]);
  }

  #flush(): Promise<void> {
    const records = this.#batch;
    clearTimeout(this.#timer);
    [this.#batch, this.#timer] = [[], undefined];
    if (records.length === 0) return this.#calls;
    const context = this.#contextOf(records);
    this.#offset += records.length;
    return (this.#calls = this.#calls.then(async () => {
      try {
        await this.consume(records, context);
      } catch (error) {
        throw userFailure('its function failed', error);
      }
    }));
  }

  /** A replay can put other records at an offset, so the key covers them too. That takes time, so it waits to be asked. */
  #contextOf(records: readonly T[]): BatchContext {
    const { job, id, stateId, attempt, signal } = this.context;
    const [offset, original] = [this.#offset, [...records]];
    let key: string | undefined;
    return {
      job,
      checkpoint: this.#checkpoint,
      attempt,
      offset,
      signal,
      get idempotencyKey() {
        return (key ??= digestOf([stateId, id, offset, original]));
      },
    };
  }
}

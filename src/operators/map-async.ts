import { setMaxListeners } from 'node:events';
import { messageOf, TailraceError } from '../base/errors.ts';
import { formatCount, formatDuration } from '../base/format.ts';
import { show, userFailure } from '../base/user-code.ts';
import { type Batch, BatchBuilder } from './batch.ts';
import type { Emission, Lifecycle, Operator, OperatorContext } from './operator.ts';

export interface AsyncCall {
  /** Aborted when this try times out, or the job fails. Pass it to `fetch` and the like. */
  readonly signal: AbortSignal;
  /** 1 for the first try. */
  readonly attempt: number;
}

export interface AsyncPlan {
  readonly apply: (record: unknown, call: AsyncCall) => unknown;
  readonly lifecycle: Lifecycle;
  readonly concurrency: number;
  readonly timeoutMs: number;
  readonly retries: number;
  readonly retryDelayMs: number;
  readonly retryIf: ((error: unknown) => boolean) | undefined;
  readonly onError: ((error: unknown, record: unknown) => unknown) | undefined;
}

/** A record on its way, and the marks that came between it and the next. */
interface Call {
  readonly time: number;
  readonly marks: number[];
  settled: Promise<void> | undefined;
  outcome: { result: unknown } | undefined;
  next?: Call;
}

const MAX_RETRY_DELAY_MS = 30_000;

/**
 * The one step that waits. Calls overlap, across batches too, and results leave in the order of their
 * records. It saves nothing: a checkpoint waits for the calls that are under way.
 */
export class MapAsyncOperator implements Operator {
  /** The calls under way, as a linked list. */
  #first: Call | undefined;
  #last: Call | undefined;
  #count = 0;
  readonly #output = new BatchBuilder();
  readonly #closed = new AbortController();
  readonly #tries = new Set<AbortController>();
  #failure: TailraceError | undefined;
  #onFailure: (() => void) | undefined;
  #retried = 0;

  constructor(
    private readonly context: OperatorContext,
    private readonly plan: AsyncPlan,
  ) {
    // Every call may be waiting for its retry.
    setMaxListeners(0, this.#closed.signal);
  }

  open(): void | Promise<void> {
    return this.plan.lifecycle.open?.(this.context.step);
  }

  close(): void | Promise<void> {
    this.#closed.abort();
    for (const running of this.#tries) running.abort();
    return this.plan.lifecycle.close?.();
  }

  get wakeAt(): number {
    return this.#failure || this.#first?.outcome ? -Infinity : Infinity;
  }

  *process({ records, times, marks }: Batch): Iterable<Emission> {
    for (let index = 0, next = 0; index <= records.length; index++) {
      for (; next < marks.length && marks[next] === index; next += 2) {
        if (this.#first) this.#last!.marks.push(marks[next + 1]!);
        else this.#output.mark(marks[next + 1]!);
      }
      if (index === records.length) break;
      if (this.#count >= this.plan.concurrency) yield* this.#shrinkTo(this.plan.concurrency - 1);
      const call: Call = {
        time: times ? times[index]! : NaN,
        marks: [],
        settled: undefined,
        outcome: undefined,
      };
      call.settled = this.#run(records[index], call);
      if (this.#count++ === 0) this.#first = call;
      else this.#last!.next = call;
      this.#last = call;
    }
    yield* this.#shrinkTo(Infinity);
  }

  drain(): Iterable<Emission> {
    return this.#shrinkTo(0);
  }

  /** Hands on the results whose turn has come, and waits for more until at most `count` calls remain. */
  *#shrinkTo(count: number): Iterable<Emission> {
    for (let first; (first = this.#first);) {
      if (this.#failure) throw this.#failure;
      if (first.outcome) {
        this.#first = first.next;
        this.#count--;
        this.#output.add(first.outcome.result, first.time);
        for (const mark of first.marks) this.#output.mark(mark);
      } else if (this.#count <= count) break;
      else {
        const { settled } = first;
        yield new Promise<void>((resolve) => {
          this.#onFailure = resolve;
          void settled!.then(resolve);
        });
      }
    }
    // While more of its input is waiting, small batches would only make work for the consumers.
    const final = count === 0 || count === Infinity;
    if (final ? !this.#output.empty : this.#output.full) yield this.#output.take();
  }

  /** Never rejects. */
  async #run(record: unknown, call: Call): Promise<void> {
    try {
      call.outcome = { result: await this.#resultFor(record) };
    } catch (error) {
      this.#failure ??= error as TailraceError;
      this.#onFailure?.();
    }
    this.context.clock.wake();
  }

  async #resultFor(record: unknown): Promise<unknown> {
    const { retries, retryDelayMs, retryIf, onError } = this.plan;
    const { signal } = this.#closed;
    let attempt = 1;
    try {
      for (; ; attempt++) {
        try {
          return await this.#try(record, attempt);
        } catch (error) {
          if (signal.aborted) throw error;
          if (attempt > retries || (retryIf && !(await retryIf(error)))) {
            if (onError) return await onError(error, record);
            throw error;
          }
          if (attempt === 1) this.#warnOfRetry(error);
        }
        await this.context.clock.pause(
          Math.min(retryDelayMs * 2 ** (attempt - 1), Math.max(retryDelayMs, MAX_RETRY_DELAY_MS)),
          signal,
        );
        signal.throwIfAborted();
      }
    } catch (error) {
      const tries = attempt > 1 ? ` after ${formatCount(attempt, 'attempt')}` : '';
      throw userFailure(`Step "${this.context.step.id}" failed on the record ${show(record)}${tries}`, error);
    }
  }

  #try(record: unknown, attempt: number): Promise<unknown> {
    const { apply, timeoutMs } = this.plan;
    const running = new AbortController();
    let timer: NodeJS.Timeout;
    this.#tries.add(running);
    return new Promise((resolve, reject) => {
      const late = (): Error =>
        new TailraceError(
          'transient',
          `it gave no result within ${formatDuration(timeoutMs)}. Raise its timeout option if that is too short.`,
        );
      // If the thread was busy, the answer may have come meanwhile. It gets one turn of I/O.
      timer = setTimeout(
        () => setImmediate(() => this.#tries.has(running) && running.abort(late())),
        timeoutMs,
      );
      running.signal.addEventListener('abort', () => reject(running.signal.reason as Error));
      Promise.resolve(apply(record, { signal: running.signal, attempt })).then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      this.#tries.delete(running);
    });
  }

  /** Of the 1st, 10th, 100th... record that needs one. */
  #warnOfRetry(error: unknown): void {
    if (!/^10*$/.test(String(++this.#retried))) return;
    const { id, log } = this.context.step;
    log.warn(
      `Step "${id}" has tried ${formatCount(this.#retried, 'record')} again, the last after: ${messageOf(error)}`,
    );
  }
}

import { setImmediate } from 'node:timers/promises';
import type { Logger } from '../base/log.ts';
import type { Checkpoint, SourceState } from '../runtime/checkpoint.ts';
import type { CheckpointLog } from '../runtime/checkpoint-log.ts';
import { Closer } from '../runtime/closer.ts';
import { type Cut, Execution } from '../runtime/execution.ts';
import { type JobGraph, maxRecordsAfter, nodesOf } from '../runtime/graph.ts';
import { SourceInput } from '../runtime/source-input.ts';
import type { Task } from '../runtime/task.ts';
import { SystemClock } from './system-clock.ts';

export interface AttemptSettings {
  readonly checkpointIntervalMs: number;
  readonly untilCaughtUp: boolean;
  readonly signal: AbortSignal | undefined;
  readonly log: Logger;
}

/** Runs a job on this thread, from a claimed checkpoint until it ends, is stopped or fails. */
export class LocalAttempt {
  /** Whether new records got through a checkpoint and its commit. Failures before that count as in a row. */
  madeProgress = false;
  readonly #closer = new Closer();
  readonly #clock = new SystemClock();
  readonly #ended = new AbortController();
  readonly #inputs: SourceInput[] = [];
  readonly #execution: Execution;
  #checkpointDue = false;
  #sawRecords = false;
  /** The last checkpoint, while it is being stored and published behind the flow of records. */
  #completing: Promise<boolean> | undefined;
  #sinks: 'busy' | 'settling' | 'settled' = 'busy';
  /** Whether a sink has fallen behind. */
  #isHeld = false;
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly graph: JobGraph,
    checkpoints: CheckpointLog,
    private readonly restored: Checkpoint,
    private readonly settings: AttemptSettings,
  ) {
    const clock = this.#clock;
    const host = { closer: this.#closer, log: settings.log, clock, breathe: () => clock.breathe() };
    this.#execution = new Execution(graph, checkpoints, restored, host);
  }

  /** Resolves to whether every input was read to its end, or caught up. */
  async run(): Promise<boolean> {
    const { signal, checkpointIntervalMs, log } = this.settings;
    const { wake } = this.#clock;
    const timer = setInterval(() => {
      this.#checkpointDue = true;
      wake();
    }, checkpointIntervalMs);
    signal?.addEventListener('abort', wake);
    let finished = false;
    try {
      const task = await this.#execution.open();
      if (await this.#openSources()) finished = await this.#pump(task);
    } catch (error) {
      this.#failure ??= { error };
    }
    clearInterval(timer);
    signal?.removeEventListener('abort', wake);
    await this.#completing;
    this.#ended.abort();
    for (const error of await this.#closer.closeAll()) {
      if (this.#failure) log.warn(error.message);
      else this.#failure = { error };
    }
    if (this.#failure) throw this.#failure.error;
    return finished;
  }

  /** False if a stop came first. Nothing has been read yet, so that ends the attempt without a checkpoint. */
  async #openSources(): Promise<boolean> {
    const { graph, restored } = this;
    const { log, untilCaughtUp, signal } = this.settings;
    const end = (): void => this.#ended.abort();
    signal?.addEventListener('abort', end);
    try {
      for (const node of nodesOf(graph, 'source')) {
        if (signal?.aborted) break;
        const eventTime = node.time !== undefined;
        const context = {
          job: graph.name,
          id: node.id,
          log,
          untilCaughtUp,
          eventTime,
          maxRecords: maxRecordsAfter(graph, node.id),
          signal: this.#ended.signal,
        };
        const state = restored.nodes.get(node.id) as SourceState | undefined;
        this.#inputs.push(await SourceInput.open(node, context, state, this.#closer));
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
    } finally {
      signal?.removeEventListener('abort', end);
    }
    return !signal?.aborted;
  }

  /** Resolves to whether it came to the end. */
  async #pump(task: Task): Promise<boolean> {
    for (const { node, splits } of this.#inputs) await task.start(node.id, splits);
    while (!this.#failure) {
      const inputsDone = this.#inputs.every((input) => input.done);
      if (inputsDone && this.#sinks === 'busy') await this.#settleSinks();
      const finished = this.#sinks === 'settled';
      const ending = this.settings.signal?.aborted || finished;
      const barrier = ending || (this.#checkpointDue && !this.#completing);
      // A barrier holds back every input that stands at a position, until the others reach one too.
      const isOpen = !barrier && !this.#holdForSinks();
      const flowing = this.#inputs.filter((input) => !input.done && (isOpen || input.midTransaction));
      if (flowing.length > 0) await this.#read(flowing, task);
      else if (ending) return this.#finish(finished).then(() => finished);
      else if (barrier) await this.#checkpoint();
      else if (!this.#failure) await this.#clock.busy(() => this.#clock.sleepUntil(Infinity));
    }
    return false;
  }

  /** Waits only for sinks that have nothing to do. Checkpoints go on while the others work, and a stop does not wait for them. */
  async #settleSinks(): Promise<void> {
    this.#sinks = 'settling';
    this.#whenDone(this.#execution.settle(), () => (this.#sinks = 'settled'));
    await setImmediate();
  }

  #holdForSinks(): boolean {
    const waiting = this.#isHeld ? undefined : this.#execution.catchUp();
    if (waiting) this.#whenDone(waiting, () => (this.#isHeld = false));
    return (this.#isHeld ||= waiting !== undefined);
  }

  #whenDone(work: Promise<void>, then: () => void): void {
    void work
      .then(then, (error: unknown) => this.#ended.signal.aborted || (this.#failure ??= { error }))
      .finally(this.#clock.wake);
  }

  async #read(inputs: SourceInput[], task: Task): Promise<void> {
    const clock = this.#clock;
    let idle = true;
    for (const input of inputs) {
      const news = input.poll(clock.wake);
      if (!news) continue;
      idle = false;
      this.#sawRecords ||= news !== 'end' && news.records.length > 0;
      await clock.busy(() => task.deliver(input.node.id, news));
    }
    const { wakeAt } = task;
    if (wakeAt <= clock.now()) await clock.busy(() => task.tick(clock.now()));
    else if (idle) await clock.sleepUntil(wakeAt);
  }

  async #finish(finished: boolean): Promise<void> {
    await this.#completing;
    if (this.#failure) return;
    await this.#checkpoint();
    // One more checkpoint leaves nothing pending, so that finished output may be moved away.
    if (await this.#completing) await this.#checkpoint();
    await this.#completing;
    if (!finished || this.#failure) return;
    let isSettled = false;
    this.#whenDone(this.#execution.settleCommitters(), () => (isSettled = true));
    while (!isSettled && !this.#failure && !this.settings.signal?.aborted)
      await this.#clock.sleepUntil(Infinity);
  }

  async #checkpoint(): Promise<void> {
    const positionsOf = (id: string): SourceState['positions'] =>
      this.#inputs.find(({ node }) => node.id === id)!.positions();
    const cut = await this.#clock.busy(() => this.#execution.cut(positionsOf));
    // Cleared last, so that records flow between checkpoints that take longer than their interval.
    this.#checkpointDue = false;
    this.#completing = this.#complete(cut);
  }

  /** Resolves to whether anything was published. A failure ends the attempt. */
  async #complete(cut: Cut): Promise<boolean> {
    const sawRecords = this.#sawRecords;
    let published = false;
    try {
      published = await this.#execution.complete(cut);
      this.madeProgress ||= sawRecords;
      for (const input of this.#inputs)
        await input.checkpointed((cut.nodes.get(input.node.id) as SourceState).positions);
    } catch (error) {
      this.#failure ??= { error };
    }
    this.#completing = undefined;
    this.#clock.wake();
    return published;
  }
}

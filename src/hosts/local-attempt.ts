import { setImmediate } from 'node:timers/promises';
import { within } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { Bell } from '../base/waiting.ts';
import type { Checkpoint, NodeState, SinkState, SourceState } from '../runtime/checkpoint.ts';
import type { CheckpointLog } from '../runtime/checkpoint-log.ts';
import { Closer } from '../runtime/closer.ts';
import { Coordinator } from '../runtime/coordinator.ts';
import { type JobGraph, nodesOf } from '../runtime/graph.ts';
import { Publisher } from '../runtime/publisher.ts';
import type { SinkContext } from '../runtime/sink.ts';
import { SourceInput } from '../runtime/source-input.ts';
import { Task } from '../runtime/task.ts';

export interface AttemptSettings {
  readonly checkpointIntervalMs: number;
  readonly untilCaughtUp: boolean;
  readonly signal: AbortSignal | undefined;
  readonly log: Logger;
}

/** How long work may go on before timers and I/O get a turn. */
const WORK_SLICE_MS = 10;

/** Runs a job on this thread, from a claimed checkpoint until it ends, is stopped or fails. */
export class LocalAttempt {
  /** Whether new records got through a checkpoint and its commit. Failures before that count as in a row. */
  madeProgress = false;
  readonly #closer = new Closer();
  readonly #bell = new Bell();
  readonly #ended = new AbortController();
  readonly #inputs: SourceInput[] = [];
  readonly #publishers = new Map<string, Publisher>();
  readonly #coordinator: Coordinator<NodeState>;
  #lastId: number;
  #checkpointDue = false;
  #sawRecords = false;
  #sliceEndMs = 0;
  /** The last checkpoint, while it is being stored and published behind the flow of records. */
  #completing: Promise<boolean> | undefined;
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly graph: JobGraph,
    private readonly checkpoints: CheckpointLog,
    private readonly restored: Checkpoint,
    private readonly settings: AttemptSettings,
  ) {
    this.#lastId = restored.id;
    this.#coordinator = new Coordinator(
      new Set(graph.nodes.filter(({ kind }) => kind !== 'step').map(({ id }) => id)),
    );
  }

  /** Resolves to whether every input was read to its end, or caught up. */
  async run(): Promise<boolean> {
    const { signal, checkpointIntervalMs, log } = this.settings;
    const timer = setInterval(() => {
      this.#checkpointDue = true;
      this.#bell.ring();
    }, checkpointIntervalMs);
    signal?.addEventListener('abort', this.#bell.ring);
    let opened = false;
    try {
      const task = await this.#openTask();
      opened = await this.#openSources();
      if (opened) await this.#pump(task);
    } catch (error) {
      this.#failure ??= { error };
    }
    clearInterval(timer);
    signal?.removeEventListener('abort', this.#bell.ring);
    await this.#completing;
    this.#ended.abort();
    for (const error of await this.#closer.closeAll()) {
      if (this.#failure) log.warn(error.message);
      else this.#failure = { error };
    }
    if (this.#failure) throw this.#failure.error;
    return opened && this.#inputs.every((input) => input.done);
  }

  async #openTask(): Promise<Task> {
    const { graph, restored } = this;
    const { log } = this.settings;
    const contextOf = (id: string): SinkContext => ({
      job: graph.name,
      id,
      log,
      stateId: restored.stateId,
      attempt: restored.id,
    });
    for (const node of nodesOf(graph, 'sink')) {
      const state = restored.nodes.get(node.id) as SinkState | undefined;
      const publisher = await Publisher.open(node, contextOf(node.id), state, this.#closer);
      this.#publishers.set(node.id, publisher);
      await publisher.publishThrough(restored.id);
    }
    return Task.open(
      graph.nodes.filter((node) => node.kind !== 'source'),
      {
        closer: this.#closer,
        contextOf: (id) => ({ ...contextOf(id), receipt: this.#publishers.get(id)?.receipt }),
        breathe: () => this.#breathe(),
      },
    );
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
        const context = { job: graph.name, id: node.id, log, untilCaughtUp, signal: this.#ended.signal };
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

  async #pump(task: Task): Promise<void> {
    while (!this.#failure) {
      const ending = this.settings.signal?.aborted || this.#inputs.every((input) => input.done);
      const barrier = ending || (this.#checkpointDue && !this.#completing);
      // A barrier holds back every input that stands at a position, until the others reach one too.
      const flowing = this.#inputs.filter((input) => !input.done && (!barrier || input.midTransaction));
      if (flowing.length > 0) await this.#read(flowing, task);
      else if (ending) return this.#finish(task);
      else await this.#checkpoint(task);
    }
  }

  async #read(inputs: SourceInput[], task: Task): Promise<void> {
    let idle = true;
    for (const input of inputs) {
      const records = input.poll(this.#bell.ring);
      if (!records) continue;
      idle = false;
      this.#sawRecords ||= records.length > 0;
      await task.deliver(input.node.id, records);
    }
    if (idle) await this.#bell.wait();
  }

  async #finish(task: Task): Promise<void> {
    await this.#completing;
    if (this.#failure) return;
    await this.#checkpoint(task);
    // One more checkpoint leaves nothing pending, so that finished output may be moved away.
    if (await this.#completing) await this.#checkpoint(task);
  }

  async #checkpoint(task: Task): Promise<void> {
    const id = ++this.#lastId;
    const coordinator = this.#coordinator;
    let parts: ReadonlyMap<string, NodeState> | undefined;
    coordinator.begin(id);
    try {
      for (const input of this.#inputs) parts = coordinator.acknowledge(id, input.node.id, input.snapshot());
      for (const [sinkId, publisher] of this.#publishers) {
        parts = coordinator.acknowledge(id, sinkId, publisher.stage(id, await task.prepare(sinkId, id)));
      }
    } catch (error) {
      coordinator.abort(id);
      throw error;
    }
    // Cleared last, so that records flow between checkpoints that take longer than their interval.
    this.#checkpointDue = false;
    this.#completing = this.#complete(id, parts!);
  }

  /** Resolves to whether anything was published. A failure ends the attempt. */
  async #complete(id: number, parts: ReadonlyMap<string, NodeState>): Promise<boolean> {
    const sawRecords = this.#sawRecords;
    let published = false;
    try {
      await within(`Checkpoint ${id}`, () => this.checkpoints.append(id, parts));
      if (this.#coordinator.complete(id)) {
        for (const publisher of this.#publishers.values())
          if (await publisher.publishThrough(id)) published = true;
      }
      this.madeProgress ||= sawRecords;
    } catch (error) {
      this.#coordinator.abort(id);
      this.#failure ??= { error };
    }
    this.#completing = undefined;
    this.#bell.ring();
    return published;
  }

  #breathe(): Promise<void> | undefined {
    if (performance.now() < this.#sliceEndMs) return undefined;
    return setImmediate().then(() => void (this.#sliceEndMs = performance.now() + WORK_SLICE_MS));
  }
}

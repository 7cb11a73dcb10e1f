import { setMaxListeners } from 'node:events';
import { within } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { SourceState } from '../runtime/checkpoint.ts';
import { Closer } from '../runtime/closer.ts';
import type { Network, Parcel, TaskId } from '../runtime/exchange/channel.ts';
import { InputGate } from '../runtime/exchange/input-gate.ts';
import { Outbox } from '../runtime/exchange/outbox.ts';
import { isStateful, maxRecordsAfter } from '../runtime/graph.ts';
import { Lane, type LaneParts, type LaneSetup, type NodePart, type Published } from '../runtime/lane.ts';
import type { Plan } from '../runtime/plan.ts';
import type { Crew } from '../runtime/sink.ts';
import { SourceInput } from '../runtime/source-input.ts';
import type { StateFileReader } from '../runtime/step-state.ts';
import { type Backend, prepareStores } from './backend.ts';
import type { Caller } from './peer.ts';
import type { LoopClock, Platform } from './platform.ts';
import { StateFileQueue } from './state-file-queue.ts';
import { TaskLoop } from './task-loop.ts';

export interface RunnerSetup extends LaneSetup {
  readonly untilCaughtUp: boolean;
  readonly backend: Backend;
  /** By source that is spread, the splits of this lane. */
  readonly splits: ReadonlyMap<string, readonly string[]>;
}

/** What a lane asks of the others. */
export interface LaneExchange {
  deliver(from: TaskId, stage: number, parcel: Parcel): void;
  credit(stage: number, to: TaskId): void;
}

/** What a lane needs from outside. */
export interface LaneSurroundings extends StateFileReader {
  readonly log: Logger;
  readonly crew?: Crew;
  readonly newClock: Platform['newClock'];
  laneAt(index: number): Caller<LaneExchange>;
  writeStateFile(name: string, bytes: Uint8Array): Promise<void>;
  fail(error: unknown): void;
}

interface Stage {
  readonly clock: LoopClock;
  readonly outbox: Outbox;
  readonly gate: InputGate | undefined;
}

/** Runs the tasks of one lane, as the leader says. */
export class LaneRunner implements LaneExchange {
  readonly #stages = new Map<number, Stage>();
  readonly #closer = new Closer();
  /** Ends the loops. */
  readonly #aborted = new AbortController();
  /** Ends the sources' waits. */
  readonly #ended = new AbortController();
  readonly #inputs: SourceInput[] = [];
  readonly #loops: TaskLoop[] = [];
  readonly #state;
  readonly #files: StateFileQueue;
  #lane: Lane | undefined;
  #opening: Promise<void> | undefined;
  #isOpen = false;
  #running: Promise<unknown> | undefined;
  #collection: Collection;

  constructor(
    private readonly plan: Plan,
    private readonly index: number,
    private readonly surroundings: LaneSurroundings,
  ) {
    const { signal } = this.#aborted;
    setMaxListeners(0, signal);
    const fail = (error: unknown): void => void (signal.aborted || surroundings.fail(error));
    this.#state = { barrier: 0, isHalted: false, signal, fail };
    this.#files = new StateFileQueue(index, surroundings);
    const network: Network = {
      send: (from, to, parcel) => surroundings.laneAt(to.lane).tell('deliver', from, to.stage, parcel),
      credit: (from, to) => surroundings.laneAt(from.lane).tell('credit', from.stage, to),
    };
    for (const stage of new Set(plan.nodesIn(index).map(({ id }) => plan.stageOf(id)))) {
      const task = { lane: index, stage };
      const gate = stage === 0 ? undefined : new InputGate(plan, task, network);
      this.#stages.set(stage, {
        clock: surroundings.newClock(),
        outbox: new Outbox(plan, task, network, signal),
        gate,
      });
    }
    this.#collection = new Collection(this.#stages.size);
  }

  /** A halt cuts the opening of sources short, and is no failure. */
  open(setup: RunnerSetup): Promise<void> {
    return (this.#opening = this.#open(setup));
  }

  /** Resolves when every input is over, and the writers have no work left. */
  run(): Promise<void> {
    const settling = [...this.#stages].map(
      ([stage, { clock, gate }]) =>
        new Promise<void>((onSettled) => {
          const lane = this.#lane!;
          const save = (id: number): Promise<void> => this.#save(stage, id);
          const parts = {
            task: lane.tasks.get(stage)!,
            clock,
            input: gate ?? this.#inputs,
            writers: lane.writersOf(stage),
            save,
            onSettled,
          };
          this.#loops.push(new TaskLoop(parts, this.#state));
        }),
    );
    this.#running = Promise.all(this.#loops.map((loop) => loop.run().catch(this.#state.fail)));
    return Promise.all(settling).then(() => undefined);
  }

  /** Resolves when every task has passed the barrier, and its state files are stored. */
  async checkpoint(id: number): Promise<{ parts: LaneParts; sawRecords: boolean }> {
    this.#state.barrier = id;
    this.#wake();
    const parts = await this.#collection.whole;
    this.#collection = new Collection(this.#stages.size);
    const sawRecords = this.#loops.some((loop) => loop.sawRecords);
    await within(`Checkpoint ${id}`, () => this.#files.stored());
    return { parts, sawRecords };
  }

  async complete(published: Published): Promise<void> {
    this.#lane!.published = published;
    for (const input of this.#inputs) await input.checkpointed();
  }

  halt(): void {
    this.#state.isHalted = true;
    if (!this.#isOpen) this.#ended.abort();
    this.#wake();
  }

  abort(): void {
    this.#aborted.abort();
    this.halt();
  }

  /** Returns the failures. */
  async close(): Promise<Error[]> {
    this.abort();
    await this.#opening?.catch(() => undefined);
    await this.#running;
    await this.#files.stored().catch(() => undefined);
    this.#ended.abort();
    return this.#closer.closeAll();
  }

  deliver(from: TaskId, stage: number, parcel: Parcel): void {
    const { gate, clock } = this.#stages.get(stage)!;
    gate!.add(from, parcel);
    clock.wake();
  }

  credit(stage: number, to: TaskId): void {
    this.#stages.get(stage)!.outbox.credit(to);
  }

  async #open(setup: RunnerSetup): Promise<void> {
    const { plan, index, surroundings } = this;
    const nodes = plan.nodesIn(index);
    const lane = (this.#lane = new Lane(plan, index, setup, {
      closer: this.#closer,
      log: surroundings.log,
      crew: surroundings.crew,
      readStateFile: (name) => surroundings.readStateFile(name),
      taskHost: (stage) => this.#stages.get(stage)!,
      prepareStore: prepareStores(
        setup.backend,
        nodes.filter(isStateful).length,
        this.#closer,
        surroundings.log,
      ),
    }));
    await lane.open();
    try {
      for (const node of nodes.filter((it) => it.kind === 'source')) {
        if (this.#state.isHalted) break;
        const context = {
          ...lane.contextOf(node.id),
          untilCaughtUp: setup.untilCaughtUp,
          eventTime: node.time !== undefined,
          maxRecords: maxRecordsAfter(plan.graph, node.id),
          signal: this.#ended.signal,
          splits: setup.splits.get(node.id),
        };
        const saved = setup.restored.nodes.get(node.id) as SourceState | undefined;
        this.#inputs.push(await SourceInput.open(node, context, saved, this.#closer));
      }
    } catch (error) {
      if (!this.#state.isHalted) throw error;
    }
    this.#isOpen = true;
  }

  async #save(stage: number, id: number): Promise<void> {
    const positionsOf = (source: string): SourceState['positions'] =>
      this.#inputs.find(({ node }) => node.id === source)!.cut();
    this.#collection.add(await this.#lane!.save(stage, id, positionsOf, (file) => this.#files.add(id, file)));
  }

  #wake(): void {
    for (const { clock } of this.#stages.values()) clock.wake();
  }
}

/** The parts of one checkpoint, from the tasks of a lane. Some can come before the leader asks. */
class Collection {
  readonly whole: Promise<LaneParts>;
  readonly #parts = new Map<string, NodePart>();
  #resolve!: (parts: LaneParts) => void;

  constructor(private missing: number) {
    this.whole = new Promise((resolve) => (this.#resolve = resolve));
  }

  add(parts: LaneParts): void {
    for (const [id, part] of parts) this.#parts.set(id, part);
    if (--this.missing === 0) this.#resolve(this.#parts);
  }
}

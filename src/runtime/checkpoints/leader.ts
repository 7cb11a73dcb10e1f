import { groupBy, sumOf } from '../../base/collections.ts';
import { within } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';
import type { SavedTime } from '../../operators/time/event-time.ts';
import type { Closer } from '../closer.ts';
import type { WorkerPool } from '../contracts/sink.ts';
import { nodesOf } from '../graph.ts';
import type { LaneParts, LaneSetup, NodePart, Published } from '../lane.ts';
import type { Plan } from '../plan.ts';
import type { CheckpointLog } from './checkpoint-log.ts';
import type {
  Checkpoint,
  Cut,
  NodeState,
  SetAsideState,
  SinkState,
  SourceState,
  StepState,
} from './checkpoint.ts';
import { Coordinator } from './coordinator.ts';
import { Publisher } from './publisher.ts';
import { publishSetAside } from './set-aside.ts';
import { joinProgress } from './step-state.ts';

export interface LeaderHost {
  readonly closer: Closer;
  readonly log: Logger;
  readonly workerPool?: WorkerPool;
}

/** Makes checkpoints of what the lanes save, stores them and publishes. When to take one is up to the host. */
export class Leader {
  readonly #publishers = new Map<string, Publisher>();
  readonly #coordinator: Coordinator<LaneParts>;
  #last: Cut;

  constructor(
    private readonly plan: Plan,
    private readonly checkpoints: CheckpointLog,
    private readonly restored: Checkpoint,
    private readonly host: LeaderHost,
  ) {
    this.#last = restored;
    this.#coordinator = new Coordinator(new Set(plan.seats.map((_, index) => String(index))));
  }

  /** Publishes what is pending, and returns what the lanes start from. */
  async open(): Promise<LaneSetup> {
    const { restored, host, plan } = this;
    await within(`Checkpoint ${restored.id}`, () => publishSetAside(this.checkpoints.store, restored.nodes));
    for (const node of nodesOf(plan.graph, 'sink')) {
      const { stateId, id: attempt } = restored;
      const instance = { index: 0, count: 1 };
      const context = {
        job: plan.graph.name,
        id: node.id,
        log: host.log,
        instance,
        stateId,
        attempt,
        workerPool: host.workerPool,
      };
      const publisher = await Publisher.open(
        node,
        context,
        restored.nodes.get(node.id) as SinkState | undefined,
        host.closer,
      );
      this.#publishers.set(node.id, publisher);
      await publisher.publishThrough(restored.id);
    }
    const receipts = new Map([...this.#publishers].map(([id, { receipt }]) => [id, receipt]));
    return { restored, receipts, published: this.published, dropsUnclaimed: this.checkpoints.dropsUnclaimed };
  }

  get published(): Published {
    return new Map([...this.#publishers].map(([id, { published }]) => [id, published]));
  }

  /** The last checkpoint with nothing pending, once that is complete. */
  get settled(): Cut {
    const nodes = new Map([...this.#last.nodes].filter(([, { kind }]) => kind !== 'setAside'));
    for (const [id, publisher] of this.#publishers) nodes.set(id, publisher.stage(this.#last.id, []));
    return { id: this.#last.id, nodes };
  }

  /** `collect` has a barrier sent through each seat, and gives what they save. The checkpoint before must be complete. */
  async cut(collect: (id: number) => readonly Promise<LaneParts>[]): Promise<Cut> {
    const id = this.#last.id + 1;
    this.#coordinator.begin(id);
    try {
      const acknowledged = await Promise.all(
        collect(id).map(async (parts, seat) => this.#coordinator.acknowledge(id, String(seat), await parts)),
      );
      const bySeat = [...acknowledged.find(Boolean)!].sort(([a], [b]) => Number(a) - Number(b));
      const byNode = groupBy(
        bySeat.flatMap(([, parts]) => [...parts]),
        ([node]) => node,
      );
      const nodes = new Map(
        [...byNode].map(([node, parts]) => [
          node,
          this.#join(
            node,
            id,
            parts.map(([, part]) => part),
          ),
        ]),
      );
      return (this.#last = { id, nodes });
    } catch (error) {
      this.#coordinator.abort(id);
      throw error;
    }
  }

  /** Stores a checkpoint and publishes, while records flow on. Resolves to whether anything was published. */
  async complete({ id, nodes }: Cut): Promise<boolean> {
    let published = false;
    try {
      await within(`Checkpoint ${id}`, () => this.checkpoints.append(id, nodes));
      if (this.#coordinator.complete(id)) {
        published = await within(`Checkpoint ${id}`, () => publishSetAside(this.checkpoints.store, nodes));
        for (const publisher of this.#publishers.values())
          if (await publisher.publishThrough(id)) published = true;
      }
    } catch (error) {
      this.#coordinator.abort(id);
      throw error;
    }
    return published;
  }

  /** Resolves when no committer has work left of its own. */
  async settle(): Promise<void> {
    for (const publisher of this.#publishers.values()) await publisher.settle();
  }

  #join(node: string, checkpointId: number, parts: readonly NodePart[]): NodeState {
    const first = parts[0]!;
    if (first.kind === 'sink')
      return this.#publishers.get(node)!.stage(
        checkpointId,
        (parts as (typeof first)[]).flatMap(({ staged }) => staged),
      );
    if (first.kind === 'setAside')
      return { ...first, files: (parts as SetAsideState[]).flatMap(({ files }) => files) };
    if (first.kind === 'step') {
      const steps = parts as StepState[];
      return {
        ...first,
        progress: joinProgress(steps.map(({ progress }) => progress)),
        shares: steps.flatMap(({ shares }) => shares),
      };
    }
    const sources = [this.restored.nodes.get(node), ...parts] as (SourceState | undefined)[];
    const positions = new Map(sources.flatMap((source) => [...(source?.positions ?? [])]));
    return {
      ...first,
      positions,
      time: first.time && joinTimes((parts as SourceState[]).map(({ time }) => time!)),
    };
  }
}

/** Each instance has every restored split, and only the one that reads a split moves it on. */
function joinTimes(times: readonly SavedTime[]): SavedTime {
  const splits = new Map(times[0]!.splits);
  for (const [name, split] of times.slice(1).flatMap((time) => [...time.splits]))
    if (!splits.has(name) || split.earned > splits.get(name)!.earned) splits.set(name, split);
  const reading = times.filter((time) => time.splits.size > 0);
  const watermark = Math.min(...(reading.length > 0 ? reading : times).map((time) => time.watermark));
  return { watermark, rejected: sumOf(times, ({ rejected }) => rejected), splits };
}

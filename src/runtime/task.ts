import { within } from '../base/errors.ts';
import { type Batch, BATCH_RECORDS, EMPTY_BATCH, oneByOne, REJECTED_PORT } from '../operators/batch.ts';
import type { Emission, Operator } from '../operators/operator.ts';
import type { KnownSplit, SourceHead, SplitNews } from '../operators/time/source-head.ts';
import { WatermarkGate } from '../operators/time/watermark-gate.ts';
import { type JobGraph, labelOf, nodesOf, type SinkNode, type StepNode } from './graph.ts';
import { rejoins } from './rejoining.ts';
import type { SinkWriter } from './sink.ts';

/** Work that stops only to have something awaited, so that a batch costs no promise unless it must wait. */
type Work = Iterable<Promise<void>>;

/** Where one output of a node goes. */
interface Outlet {
  readonly consumers: ((batch: Batch) => Work)[];
  readonly oneByOne: boolean;
}

/** The opened nodes of a task, by id. */
export interface TaskParts {
  readonly heads: ReadonlyMap<string, SourceHead>;
  readonly operators: ReadonlyMap<string, Operator>;
  readonly writers: ReadonlyMap<string, SinkWriter<unknown>>;
  /** Awaited between batches, so that timers and I/O get a turn during long work. */
  breathe(): Promise<void> | undefined;
}

/**
 * Moves batches from sources through steps to sink writers, depth first. The host calls one method at a
 * time, and each returns once every sink has accepted the results.
 */
export class Task {
  /** By node id and port. */
  readonly #outlets = new Map<string, Map<string, Outlet>>();
  /** Small batches for each sink, gathered so that delivery one by one does not reach it. */
  readonly #gathered = new Map<SinkNode, unknown[]>();
  #gathers = false;
  /** The sources whose rejected records meet their others again. */
  readonly #partedSources = new Set<string>();

  constructor(
    private readonly graph: JobGraph,
    private readonly parts: TaskParts,
  ) {
    for (const node of nodesOf(graph, 'step')) this.#connectStep(node);
    for (const { id } of nodesOf(graph, 'source')) {
      if (this.#outlets.get(id)?.has(REJECTED_PORT) && rejoins(graph, id)) this.#partedSources.add(id);
    }
    for (const node of nodesOf(graph, 'sink')) {
      for (const { from, port } of node.inputs)
        this.#outlet(from, port).consumers.push((batch) => this.#write(node, batch.records));
    }
  }

  start(sourceId: string, splits: readonly KnownSplit<unknown>[] | undefined): Promise<void> {
    return this.#run(this.#route(sourceId, this.parts.heads.get(sourceId)!.start(splits)));
  }

  async deliver(sourceId: string, news: SplitNews<unknown> | 'end'): Promise<void> {
    const head = this.parts.heads.get(sourceId)!;
    if (news === 'end') return this.#run(this.#route(sourceId, head.end()));
    const pieces =
      this.#partedSources.has(sourceId) && news.records.length > 1 ? recordByRecord(news) : [news];
    for (const piece of pieces) await this.#run(this.#route(sourceId, head.accept(piece)));
  }

  /** The processing time at which `tick` next has something to do. */
  get wakeAt(): number {
    let earliest = Infinity;
    for (const { wakeAt } of this.parts.heads.values()) earliest = Math.min(earliest, wakeAt);
    for (const { wakeAt = Infinity } of this.parts.operators.values()) earliest = Math.min(earliest, wakeAt);
    return earliest;
  }

  async tick(now: number): Promise<void> {
    for (const [id, head] of this.parts.heads)
      if (head.wakeAt <= now) await this.#run(this.#route(id, head.tick()));
    for (const [id, operator] of this.parts.operators) {
      if ((operator.wakeAt ?? Infinity) <= now)
        await this.#run(this.#route(id, operator.process(EMPTY_BATCH, 0)));
    }
  }

  /** Leaves no record between a source and the state or sinks. */
  async drain(): Promise<void> {
    for (const [id, operator] of this.parts.operators)
      if (operator.drain) await this.#run(this.#route(id, operator.drain()));
  }

  async #run(work: Work): Promise<void> {
    for (const wait of work) await wait;
    for (const sink of this.#gathered.keys()) await this.#flush(sink);
  }

  *#route(from: string, emissions: Iterable<Emission>): Work {
    for (const emission of emissions) {
      if (emission instanceof Promise) {
        yield emission;
        continue;
      }
      const outlet = this.#outlets.get(from)?.get(emission.port);
      const size = emission.records.length + emission.marks.length;
      if (outlet && size > 0) {
        for (const batch of outlet.oneByOne && size > 1 ? oneByOne(emission) : [emission]) {
          for (const consume of outlet.consumers) yield* consume(batch);
        }
      }
      const breath = this.parts.breathe();
      if (breath) yield breath;
    }
  }

  #connectStep({ id, inputs }: StepNode): void {
    const operator = this.parts.operators.get(id)!;
    const align = inputs.length > 1 ? alignment() : undefined;
    for (const { from, port, side } of inputs) {
      const aligned = align?.();
      this.#outlet(from, port).consumers.push((batch) =>
        this.#route(id, operator.process(aligned ? aligned(batch) : batch, side)),
      );
    }
  }

  #outlet(id: string, port: string): Outlet {
    const ports = this.#outlets.get(id) ?? new Map<string, Outlet>();
    const outlet = ports.get(port) ?? { consumers: [], oneByOne: rejoins(this.graph, id, port) };
    this.#outlets.set(id, ports.set(port, outlet));
    this.#gathers ||= outlet.oneByOne;
    return outlet;
  }

  #write(sink: SinkNode, records: readonly unknown[]): Work {
    if (records.length === 0) return [];
    if (!this.#gathers) return [this.#hand(sink, records)];
    const gathered = this.#gathered.get(sink) ?? [];
    for (const record of records) gathered.push(record);
    this.#gathered.set(sink, gathered);
    return gathered.length < BATCH_RECORDS ? [] : [this.#flush(sink)];
  }

  #flush(sink: SinkNode): Promise<void> {
    const records = this.#gathered.get(sink)!;
    this.#gathered.delete(sink);
    return this.#hand(sink, records);
  }

  #hand(sink: SinkNode, records: readonly unknown[]): Promise<void> {
    return within(labelOf(sink), () => this.parts.writers.get(sink.id)!.write(records));
  }
}

function recordByRecord({ records, watermark, idle, ...common }: SplitNews<unknown>): SplitNews<unknown>[] {
  return [
    ...records.map((record) => ({ ...common, records: [record] })),
    { ...common, records: [], watermark, idle },
  ];
}

/** For each input of a step, makes a function that replaces a batch's marks with those of all inputs together. */
function alignment(): () => (batch: Batch) => Batch {
  let marks: number[] = [];
  let position = 0;
  const gate = new WatermarkGate({ mark: (mark) => void marks.push(position, mark) });
  return () => {
    const input = gate.add();
    return (batch) => {
      if (batch.marks.length === 0) return batch;
      marks = [];
      for (let next = 0; next < batch.marks.length; next += 2) {
        position = batch.marks[next]!;
        gate.accept(input, batch.marks[next + 1]!);
      }
      return { ...batch, marks };
    };
  };
}

import { within } from '../base/errors.ts';
import { STATELESS_OPERATORS } from '../operators/stateless.ts';
import { encodeValue } from '../state/value-codec.ts';
import type { Closer } from './closer.ts';
import { labelOf, type SinkNode, type StepNode } from './graph.ts';
import type { SinkWriter, WriterContext } from './sink.ts';

type Consumer = (records: readonly unknown[]) => Promise<void>;

/** What a task needs from its host. */
export interface TaskEnvironment {
  readonly closer: Closer;
  contextOf(id: string): WriterContext<unknown>;
  /** Awaited between batches, so that timers and I/O get a turn during long work. */
  breathe(): void | Promise<void>;
}

/** A chain of steps and the sink writers behind them. The host calls one method at a time. */
export class Task {
  readonly #consumers = new Map<string, Consumer[]>();
  readonly #writers = new Map<string, [SinkNode, SinkWriter<unknown>]>();

  private constructor(private readonly environment: TaskEnvironment) {}

  static async open(nodes: readonly (StepNode | SinkNode)[], environment: TaskEnvironment): Promise<Task> {
    const task = new Task(environment);
    for (const node of nodes) {
      const consumer = await within(labelOf(node), () =>
        node.kind === 'step' ? task.#openStep(node) : task.#openWriter(node),
      );
      for (const input of node.inputs)
        task.#consumers.set(input, [...(task.#consumers.get(input) ?? []), consumer]);
    }
    return task;
  }

  /** Gives a node's output to each of its consumers, and returns when every sink has accepted the results. */
  async deliver(from: string, records: readonly unknown[]): Promise<void> {
    if (records.length > 0) for (const consumer of this.#consumers.get(from) ?? []) await consumer(records);
    await this.environment.breathe();
  }

  /** What one sink's writer has staged since the last barrier, encoded. */
  prepare(sinkId: string, checkpointId: number): Promise<Uint8Array[]> {
    const [node, writer] = this.#writers.get(sinkId)!;
    return within(labelOf(node), async () => {
      const staged = await writer.prepare?.(checkpointId);
      return staged === undefined ? [] : [encodeValue(staged, 'staged')];
    });
  }

  async #openStep(node: StepNode): Promise<Consumer> {
    const operator = new STATELESS_OPERATORS[node.operator](node.apply, node.lifecycle);
    const { job, id, log } = this.environment.contextOf(node.id);
    await this.environment.closer.add(labelOf(node), operator).open({ job, id, log });
    return async (records) => {
      for (const output of operator.process(records)) await this.deliver(node.id, output);
    };
  }

  async #openWriter(node: SinkNode): Promise<Consumer> {
    const label = labelOf(node);
    const writer = await node.sink.openWriter(this.environment.contextOf(node.id));
    this.#writers.set(node.id, [node, this.environment.closer.add(label, writer)]);
    return (records) => within(label, () => writer.write(records));
  }
}

import { located, within } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { HostClock, Operator, OperatorContext } from '../operators/operator.ts';
import { StatefulOperator } from '../operators/stateful.ts';
import { EventTime } from '../operators/time/event-time.ts';
import { type SourceHead, UNTIMED } from '../operators/time/source-head.ts';
import { encodeValue } from '../state/value-codec.ts';
import type { Checkpoint, NodeState, SinkState, SourceState, StepState } from './checkpoint.ts';
import type { CheckpointLog } from './checkpoint-log.ts';
import type { Closer } from './closer.ts';
import { Coordinator } from './coordinator.ts';
import { edgesFrom, type GraphNode, isStateful, type JobGraph, labelOf, nodesOf } from './graph.ts';
import { Publisher } from './publisher.ts';
import type { SinkContext, SinkWriter } from './sink.ts';
import { NewStateFiles, restoreStore } from './state-files.ts';
import { Task } from './task.ts';

export interface Host {
  readonly closer: Closer;
  readonly log: Logger;
  readonly clock: HostClock;
  breathe(): Promise<void> | undefined;
}

/** A checkpoint that is taken, and not yet stored. */
export interface Cut {
  readonly id: number;
  readonly nodes: ReadonlyMap<string, NodeState>;
  readonly files: ReadonlyMap<string, Uint8Array>;
}

/**
 * A job between a claimed checkpoint and the end of its attempt: it opens every step and sink from the saved
 * state, and takes the further checkpoints. When to do so, and reading the sources, is up to the host.
 */
export class Execution {
  readonly operators = new Map<string, Operator>();
  readonly #heads = new Map<string, SourceHead>();
  readonly #writers = new Map<string, SinkWriter<unknown>>();
  readonly #publishers = new Map<string, Publisher>();
  readonly #coordinator: Coordinator<NodeState>;
  #task: Task | undefined;
  #last: Pick<Cut, 'id' | 'nodes'>;

  constructor(
    private readonly graph: JobGraph,
    private readonly checkpoints: CheckpointLog,
    private readonly restored: Checkpoint,
    private readonly host: Host,
  ) {
    this.#last = restored;
    this.#coordinator = new Coordinator(
      new Set(graph.nodes.filter((node) => node.kind !== 'step' || isStateful(node)).map(({ id }) => id)),
    );
  }

  async open(): Promise<Task> {
    const { graph, restored } = this;
    for (const node of nodesOf(graph, 'sink')) {
      const state = restored.nodes.get(node.id) as SinkState | undefined;
      const publisher = await Publisher.open(node, this.#sinkContext(node.id), state, this.host.closer);
      this.#publishers.set(node.id, publisher);
      await publisher.publishThrough(restored.id);
    }
    for (const node of graph.nodes) await within(labelOf(node), () => this.#openNode(node));
    const parts = {
      heads: this.#heads,
      operators: this.operators,
      writers: this.#writers,
      breathe: () => this.host.breathe(),
    };
    return (this.#task = new Task(graph, parts));
  }

  /** The sources must stand at their positions, and the checkpoint before this one must be complete. */
  async cut(positionsOf: (sourceId: string) => SourceState['positions']): Promise<Cut> {
    const id = this.#last.id + 1;
    const stateFiles = new NewStateFiles(id);
    let nodes: ReadonlyMap<string, NodeState> | undefined;
    const acknowledge = (nodeId: string, state: NodeState): void =>
      void (nodes = this.#coordinator.acknowledge(id, nodeId, state));
    this.#coordinator.begin(id);
    try {
      await this.#task!.drain();
      for (const [sourceId, head] of this.#heads) {
        acknowledge(sourceId, { kind: 'source', positions: positionsOf(sourceId), time: head.snapshot() });
      }
      for (const node of this.graph.nodes.filter(isStateful)) {
        const { store, progress } = this.operators.get(node.id) as StatefulOperator;
        try {
          const saved = stateFiles.save(store, this.#last.nodes.get(node.id) as StepState | undefined);
          acknowledge(node.id, { kind: 'step', operator: node.operator, progress, ...saved });
        } catch (error) {
          throw located(labelOf(node), error);
        }
      }
      for (const node of nodesOf(this.graph, 'sink')) {
        const staged = await within(labelOf(node), async () => {
          const description = await this.#writers.get(node.id)!.prepare?.(id);
          return description === undefined ? [] : [encodeValue(description, 'staged')];
        });
        acknowledge(node.id, this.#publishers.get(node.id)!.stage(id, staged));
      }
    } catch (error) {
      this.#coordinator.abort(id);
      throw error;
    }
    this.#last = { id, nodes: nodes! };
    return { ...this.#last, files: stateFiles.files };
  }

  /** Undefined unless a sink has fallen behind. Then it resolves when that one can take more. */
  catchUp(): Promise<void> | undefined {
    for (const [id, writer] of this.#writers) {
      const waiting = writer.catchUp?.();
      if (waiting) return within(labelOf(this.graph.nodes.find((node) => node.id === id)!), () => waiting);
    }
    return undefined;
  }

  /** Resolves when no sink has work left of its own. */
  async settle(): Promise<void> {
    for (const node of nodesOf(this.graph, 'sink'))
      await within(labelOf(node), () => this.#writers.get(node.id)!.settle?.());
  }

  async settleCommitters(): Promise<void> {
    for (const publisher of this.#publishers.values()) await publisher.settle();
  }

  /** Stores a checkpoint and publishes, while records flow on. Resolves to whether anything was published. */
  async complete({ id, nodes, files }: Cut): Promise<boolean> {
    let published = false;
    try {
      await within(`Checkpoint ${id}`, () => this.checkpoints.append(id, nodes, files));
      if (this.#coordinator.complete(id)) {
        for (const publisher of this.#publishers.values())
          if (await publisher.publishThrough(id)) published = true;
      }
    } catch (error) {
      this.#coordinator.abort(id);
      throw error;
    }
    return published;
  }

  async #openNode(node: GraphNode): Promise<void> {
    const { closer } = this.host;
    const saved = this.restored.nodes.get(node.id);
    if (node.kind === 'source') {
      const time = (saved as SourceState | undefined)?.time;
      this.#heads.set(
        node.id,
        node.time ? new EventTime(this.#operatorContext(node.id), node.time, time) : UNTIMED,
      );
    } else if (node.kind === 'sink') {
      const publisher = this.#publishers.get(node.id)!;
      const published = (): number => publisher.published;
      const context = { ...this.#sinkContext(node.id), receipt: publisher.receipt, published };
      this.#writers.set(node.id, closer.add(labelOf(node), await node.sink.openWriter(context)));
    } else {
      const operator = node.create(this.#operatorContext(node.id));
      if (saved?.kind === 'step' && operator instanceof StatefulOperator) {
        await restoreStore(operator.store, saved, this.checkpoints);
        operator.resume(saved.progress);
      }
      this.operators.set(node.id, operator);
      await closer.add(labelOf(node), operator).open();
    }
  }

  #operatorContext(id: string): OperatorContext {
    const { log, clock } = this.host;
    const ports = new Set(edgesFrom(this.graph, id).map(({ port }) => port));
    return { step: { job: this.graph.name, id, log }, clock, ports };
  }

  #sinkContext(id: string): SinkContext {
    const { stateId, id: attempt } = this.restored;
    return { job: this.graph.name, id, log: this.host.log, stateId, attempt };
  }
}

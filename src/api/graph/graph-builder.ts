import { refusal, TailraceError } from '../../base/errors.ts';
import { MAIN_PORT } from '../../operators/batch.ts';
import { deadlockedSource } from '../../runtime/broadcast-waits.ts';
import {
  type Edge,
  edgesFrom,
  type GraphNode,
  isStateful,
  type JobGraph,
  labelOf,
  type SourceNode,
  sourcesBefore,
} from '../../runtime/graph.ts';

/** The outputs that feed a stream. A stream is nothing more, so a union needs no node of its own. */
export interface Flow {
  readonly graph: GraphBuilder;
  readonly outputs: readonly Omit<Edge, 'side'>[];
  /** Why the records have no event time, and what to do about it. It is undefined if they have one. */
  readonly untimed: string | undefined;
  /** Options of `keyBy` and `broadcast`, for the step that follows. */
  readonly hasMixedKeys?: boolean;
  readonly isAwaited?: boolean;
}

export class GraphBuilder {
  readonly #nodes: GraphNode[] = [];
  /** Lists of ports by node id. One port of each list must lead to a sink, and the default is the main port. */
  readonly #required = new Map<string, readonly (readonly string[])[]>();
  #finished = false;

  constructor(
    readonly name: string,
    /** Wraps a flow as a stream. Steps get it from here because the stream's class imports them. */
    readonly streamOf: (flow: Flow) => object,
  ) {}

  add(node: GraphNode): void {
    if (this.#finished) {
      throw this.misuse(
        `${labelOf(node)} was added after defineJob returned. Build the whole job inside its callback.`,
      );
    }
    if (this.#nodes.some(({ id }) => id === node.id)) {
      throw this.misuse(
        `the name "${node.id}" is used twice. State is saved by name, so rename one of them.`,
      );
    }
    this.#nodes.push(node);
  }

  requireSinks(id: string, choices: readonly (readonly string[])[]): void {
    this.#required.set(id, choices);
  }

  /** Returns the id of a source of changes whose records reach this node through stateless steps only. */
  orderedSourceOf(id: string): string | undefined {
    const node = this.#nodes.find((it) => it.id === id)!;
    if (node.kind === 'source') return node.source.ordered ? id : undefined;
    return isStateful(node)
      ? undefined
      : node.inputs.map(({ from }) => this.orderedSourceOf(from)).find(Boolean);
  }

  sourcesBefore({ outputs }: { readonly outputs: readonly Pick<Edge, 'from'>[] }): SourceNode[] {
    return sourcesBefore({ nodes: this.#nodes }, outputs);
  }

  /** A name for a step that has no state, and so needs none from the user. */
  nextId(operator: string): string {
    return `${operator}#${this.#nodes.filter((node) => node.kind === 'step' && node.operator === operator).length + 1}`;
  }

  finish(): JobGraph {
    this.#finished = true;
    if (this.#nodes.length === 0) throw this.misuse('it is empty. Start with job.from(name, source).');
    const graph = { name: this.name, nodes: this.#nodes };
    for (const node of graph.nodes.filter(({ kind }) => kind !== 'sink')) {
      const consumed = edgesFrom(graph, node.id).map(({ port }) => port);
      const required = this.#required.get(node.id) ?? [[MAIN_PORT]];
      const loose = required.find((ports) => !ports.some((port) => consumed.includes(port)))?.[0];
      if (loose === undefined) continue;
      const what = loose === MAIN_PORT ? labelOf(node) : `the side output ${loose} of "${node.id}"`;
      throw this.misuse(
        `${what} leads to no sink, so its records would be lost. End it with .to(name, sink).`,
      );
    }
    const deadlocked = deadlockedSource(graph);
    if (deadlocked !== undefined)
      throw this.misuse(
        `the source "${deadlocked}" is broadcast to a step and waits for the broadcast side of another, so sources would wait for each other. ` +
          'Read it a second time under another name, or call broadcast({ wait: false }).',
      );
    return graph;
  }

  misuse(message: string): TailraceError {
    return refusal(`Job "${this.name}": ${message}`);
  }
}

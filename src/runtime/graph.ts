import type { Lifecycle, RecordFunction, STATELESS_OPERATORS } from '../operators/stateless.ts';
import type { Sink } from './sink.ts';
import type { Source } from './source.ts';

/** A job as plain data. Every node comes after its inputs. */
export interface JobGraph {
  readonly name: string;
  readonly nodes: readonly GraphNode[];
}

export type GraphNode = SourceNode | StepNode | SinkNode;

export interface SourceNode {
  readonly kind: 'source';
  readonly id: string;
  readonly source: Source<unknown>;
}

export interface StepNode {
  readonly kind: 'step';
  readonly id: string;
  /** The ids of the nodes that feed this one. An id that is there twice delivers twice. */
  readonly inputs: readonly string[];
  readonly operator: keyof typeof STATELESS_OPERATORS;
  readonly apply: RecordFunction;
  readonly lifecycle: Lifecycle;
}

export interface SinkNode {
  readonly kind: 'sink';
  readonly id: string;
  readonly inputs: readonly string[];
  readonly sink: Sink<unknown>;
}

export function nodesOf<Kind extends GraphNode['kind']>(
  graph: JobGraph,
  kind: Kind,
): Extract<GraphNode, { kind: Kind }>[] {
  return graph.nodes.filter((node): node is Extract<GraphNode, { kind: Kind }> => node.kind === kind);
}

/** How messages name a node. */
export function labelOf({ kind, id }: GraphNode): string {
  return `${{ source: 'Source', step: 'Step', sink: 'Sink' }[kind]} "${id}"`;
}

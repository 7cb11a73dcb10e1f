import { MAIN_PORT } from '../../operators/batch.ts';
import type { Edge, StatefulSort, StepNode } from '../../runtime/graph.ts';
import type { GraphBuilder } from './graph-builder.ts';

/** What is behind a stream: just the outputs that feed it, so a union needs no node of its own. */
export interface Flow {
  readonly graph: GraphBuilder;
  readonly outputs: readonly Omit<Edge, 'side'>[];
  /** Why its records have no event time, and what to do about it. Undefined if they have. */
  readonly untimed: string | undefined;
  /** Options of `keyBy` and `broadcast`, for the step that follows. */
  readonly hasMixedKeys?: boolean;
  readonly isAwaited?: boolean;
}

export function flowFrom(
  graph: GraphBuilder,
  id: string,
  untimed: string | undefined,
  port = MAIN_PORT,
): Flow {
  return { graph, outputs: [{ from: id, port }], untimed };
}

export function edgesOf(sides: readonly Flow[]): Edge[] {
  return sides.flatMap(({ outputs }, side) => outputs.map((output) => ({ ...output, side })));
}

export function untimedOf(flows: readonly Flow[]): string | undefined {
  return flows.find(({ untimed }) => untimed !== undefined)?.untimed;
}

export function addStatefulStep(
  sides: readonly Flow[],
  id: string,
  operator: StatefulSort,
  step: Omit<StepNode, 'kind' | 'id' | 'inputs' | 'operator'>,
): void {
  const hasMixedKeys = sides.some((side) => side.hasMixedKeys);
  sides[0]!.graph.add({ kind: 'step', id, inputs: edgesOf(sides), operator, hasMixedKeys, ...step });
}

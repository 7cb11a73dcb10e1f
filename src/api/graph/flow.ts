import { MAIN_PORT } from '../../operators/batch.ts';
import type { Edge, StatefulSort, StepNode } from '../../runtime/graph.ts';
import type { Key } from '../../state/keys.ts';
import type { Flow, GraphBuilder } from './graph-builder.ts';

export interface KeyedFlow {
  readonly flow: Flow;
  readonly keyOf: (record: never) => Key;
}

/** The base of a stream without keys, by which `flowOf` recognises one. */
export abstract class FlowStream {
  constructor(readonly flow: Flow) {}
}

export function flowOf(stream: unknown, graph: GraphBuilder, misuse: string): Flow {
  if (stream instanceof FlowStream && stream.flow.graph === graph) return stream.flow;
  throw graph.misuse(misuse);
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

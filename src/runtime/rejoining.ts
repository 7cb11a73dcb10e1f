import { edgesFrom, isStateful, type JobGraph } from './graph.ts';

/**
 * Whether one output of a node, or all together, reaches a stateful step by two paths, as when a stream is split by two filters
 * and then joined. Batch by batch, one path would run ahead of the other, and the step's results would
 * depend on the batch size. So such an output is delivered record by record.
 */
export function rejoins(graph: JobGraph, id: string, port?: string): boolean {
  const reached = new Set<string>();
  const leadsToState = (from: string): boolean =>
    edgesOn(from).some(({ to }) => isStateful(to) || leadsToState(to.id));
  // A path through mapAsync does not count, since the timing of its results is not deterministic anyway.
  const edgesOn = (from: string): ReturnType<typeof edgesFrom> =>
    edgesFrom(graph, from).filter(({ to }) => to.kind === 'step' && to.operator !== 'mapAsync');
  const ahead = edgesOn(id).filter((edge) => port === undefined || edge.port === port);
  for (const { to } of ahead) {
    if (!reached.has(to.id)) ahead.push(...edgesOn(to.id));
    else if (isStateful(to) || leadsToState(to.id)) return true;
    reached.add(to.id);
  }
  return false;
}

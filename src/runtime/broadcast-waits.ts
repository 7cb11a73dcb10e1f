import { type JobGraph, nodesOf, sourcesBefore } from './graph.ts';

/**
 * By source, those that must have caught up before it is read, because they feed the broadcast side of a step that it
 * feeds too. Holding the source keeps its records out of memory, and out of the way of barriers. Sources that feed both
 * sides of a step cannot wait for each other.
 */
export function awaitedSources(graph: JobGraph): Map<string, Set<string>> {
  const awaited = new Map<string, Set<string>>();
  for (const { inputs, broadcastSide } of nodesOf(graph, 'step').filter((step) => step.awaitsBroadcast)) {
    const [broadcast, main] = [true, false].map((isBroadcast) =>
      sourcesBefore(
        graph,
        inputs.filter(({ side }) => (side === broadcastSide) === isBroadcast),
      ).map(({ id }) => id),
    ) as [string[], string[]];
    for (const held of main) {
      const others = broadcast.filter((id) => !(main.includes(id) && broadcast.includes(held)));
      if (others.length > 0) awaited.set(held, new Set([...(awaited.get(held) ?? []), ...others]));
    }
  }
  return awaited;
}

/** Returns a source that would wait for itself through other sources, if there is one. */
export function deadlockedSource(graph: JobGraph): string | undefined {
  const awaited = awaitedSources(graph);
  return [...awaited.keys()].find((source) => {
    const reached = new Set(awaited.get(source));
    for (const id of reached) for (const next of awaited.get(id) ?? []) reached.add(next);
    return reached.has(source);
  });
}

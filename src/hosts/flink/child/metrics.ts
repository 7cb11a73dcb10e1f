import { sumOf } from '../../../base/collections.ts';
import { StatefulOperator } from '../../../operators/stateful.ts';
import type { Lane } from '../../../runtime/lane.ts';
import { heapUse } from '../../../state/heap.ts';
import type { Channel } from './channel.ts';

const INTERVAL_MS = 1000;

/** Sends the figures of a seat's nodes now and then, as flink/Gauges.java reads them. Returns what ends that. */
export function reportMetrics(lane: Lane, channel: Channel): () => void {
  const timer = setInterval(
    () => channel.send('metrics', 0, Buffer.from(linesOf(lane).join('\n'))),
    INTERVAL_MS,
  );
  return () => clearInterval(timer);
}

function linesOf(lane: Lane): string[] {
  const lines = [`${heapUse().used} heapBytes`];
  for (const [id, { taken, emitted }] of [...lane.tasks.values()].flatMap(({ counts }) => [...counts])) {
    const operator = lane.operators.get(id);
    const figures = {
      recordsIn: taken,
      recordsOut: emitted,
      ...(operator instanceof StatefulOperator && {
        watermark: Math.floor(operator.watermark),
        lateRecords: operator.progress.late,
        stateEntries: sumOf(operator.store.describe(), ({ entries }) => entries),
      }),
    };
    for (const [name, value] of Object.entries(figures))
      if (Number.isSafeInteger(value)) lines.push(`${value} ${name} ${id.replaceAll('\n', ' ')}`);
  }
  return lines;
}

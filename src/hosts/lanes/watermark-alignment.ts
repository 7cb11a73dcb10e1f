import { isDeepStrictEqual } from 'node:util';
import type { EventTime } from '../../operators/time/event-time.ts';
import type { GraphNode } from '../../runtime/graph.ts';
import type { SourceInput } from '../../runtime/source-input.ts';

// Each lane reports the lowest watermark of its aligned sources to the leader, which tells all of them the lowest of those.

/** Whether a node takes part in watermark alignment. */
export function isAligned(node: GraphNode): boolean {
  return node.kind === 'source' && (node.time?.maxDriftMs ?? Infinity) < Infinity;
}

/** Pauses the splits of one lane that are too far ahead. */
export class WatermarkAlignment {
  /** The lowest watermark of the whole job. */
  lowest = -Infinity;
  #reported = -Infinity;
  readonly #sources = new Map<
    SourceInput,
    { time: EventTime; paused: ReadonlySet<string>; isAllPaused: boolean }
  >();

  constructor(
    private readonly report: (watermark: number) => void,
    private readonly untilCaughtUp: boolean,
  ) {}

  add(input: SourceInput, time: EventTime): void {
    this.#sources.set(input, { time, paused: new Set(), isAllPaused: false });
  }

  isPaused(input: SourceInput): boolean {
    return this.#sources.get(input)?.isAllPaused ?? false;
  }

  /** Pauses and resumes splits. A source that is not being read does not hold the others back. */
  update(isRead: (input: SourceInput) => boolean): void {
    if (this.#sources.size === 0) return;
    let own = Infinity;
    for (const [input, source] of this.#sources) {
      if (!isRead(input)) continue;
      // With `untilCaughtUp`, a split that has caught up is left out, or the others could never catch up.
      own = Math.min(own, source.time.lowestWatermark(this.untilCaughtUp));
      const { paused, isAllPaused } = source.time.alignTo(this.lowest);
      if (!isDeepStrictEqual(paused, source.paused)) input.pauseSplits(paused);
      Object.assign(source, { paused, isAllPaused });
    }
    if (own !== this.#reported) this.report((this.#reported = own));
  }
}

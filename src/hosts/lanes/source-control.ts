import { isDeepStrictEqual } from 'node:util';
import type { Logger } from '../../base/log.ts';
import type { EventTime } from '../../operators/time/event-time.ts';
import { awaitedSources } from '../../runtime/broadcast-waits.ts';
import { type GraphNode, type JobGraph, labelOf } from '../../runtime/graph.ts';
import type { SourceInput } from '../../runtime/source-input.ts';

/** What the sources of a lane ask of the leader. */
export interface SourceRequests {
  requestCheckpoint(): void;
  /** The lowest watermark of the lane's sources that have `maxDrift`. */
  reportWatermark(watermark: number): void;
}

interface Controlled {
  readonly input: SourceInput;
  readonly time: EventTime | undefined;
  /** The sources that must catch up before it is read. */
  awaits: readonly string[];
  /** Whether another source waits for this one, and the leader has not been told that it has caught up. */
  isAwaited: boolean;
  pausedSplits: ReadonlySet<string>;
  isAllAhead: boolean;
  hasRequestedCheckpoint: boolean;
}

/** After this long, a source that is waited for and does not say how it stands is named in a warning. */
const WARN_AFTER_MS = 9000;

/**
 * Decides which sources of a lane may be read. One waits while the broadcast side of a step is behind, while its
 * watermark is too far ahead of the others, and while its replay buffer is full.
 */
export class SourceControl {
  readonly #sources = new Map<SourceInput, Controlled>();
  readonly #awaited: Map<string, Set<string>>;
  /** The lowest watermark of the job, and of this lane as last reported. */
  #lowest = { job: -Infinity, lane: -Infinity };
  #warnAt = performance.now() + WARN_AFTER_MS;

  constructor(
    graph: JobGraph,
    private readonly leader: SourceRequests,
    private readonly log: Logger,
    private readonly untilCaughtUp: boolean,
  ) {
    this.#awaited = awaitedSources(graph);
  }

  get inputs(): SourceInput[] {
    return [...this.#sources.keys()];
  }

  add(input: SourceInput, time: EventTime | undefined): void {
    const { id } = input.node;
    const awaits = [...(this.#awaited.get(id) ?? [])];
    const isAwaited = [...this.#awaited.values()].some((sources) => sources.has(id));
    this.#sources.set(input, {
      input,
      time,
      awaits,
      isAwaited,
      pausedSplits: new Set(),
      isAllAhead: false,
      hasRequestedCheckpoint: false,
    });
    time?.setPaused(awaits.length > 0);
  }

  isPaused(input: SourceInput): boolean {
    const { awaits, isAllAhead } = this.#sources.get(input)!;
    return awaits.length > 0 || isAllAhead || input.replay?.isFull === true;
  }

  /** Called when a source has started, given a batch or ticked. */
  update(): void {
    for (const source of this.#sources.values()) {
      const { input } = source;
      // Only a barrier can show that all its records have reached every instance of the step.
      const hasJustCaughtUp = source.isAwaited && input.hasCaughtUp;
      if (hasJustCaughtUp) source.isAwaited = false;
      if (hasJustCaughtUp || (input.replay?.needsCheckpoint && !source.hasRequestedCheckpoint)) {
        source.hasRequestedCheckpoint = true;
        this.leader.requestCheckpoint();
      }
    }
    this.#align();
  }

  /** `behind` are the sources that had not caught up, in some lane, at this checkpoint. */
  checkpointed(behind: readonly string[]): void {
    for (const source of this.#sources.values()) {
      source.awaits = source.awaits.filter((id) => behind.includes(id));
      source.time?.setPaused(source.awaits.length > 0);
      source.hasRequestedCheckpoint = false;
    }
    if (performance.now() >= this.#warnAt) this.#warnOfSilence();
    this.update();
  }

  alignTo(lowest: number): void {
    this.#lowest.job = lowest;
    this.#align();
  }

  /** The job is stopping. A source that waits for a broadcast side gives nothing even now. */
  stop(): void {
    for (const { input, awaits } of this.#sources.values()) if (awaits.length === 0) input.stop();
  }

  #align(): void {
    let lowest = Infinity;
    let hasAligned = false;
    for (const source of this.#sources.values()) {
      const { input, time } = source;
      if (!isAligned(input.node)) continue;
      hasAligned = true;
      if (input.done || source.awaits.length > 0) continue;
      // A split that has caught up would otherwise keep the others from ever doing so.
      lowest = Math.min(lowest, time!.lowestWatermark(this.untilCaughtUp));
      const { paused, isAllPaused } = time!.alignTo(this.#lowest.job);
      if (!isDeepStrictEqual(paused, source.pausedSplits)) input.pauseSplits(paused);
      [source.pausedSplits, source.isAllAhead] = [paused, isAllPaused];
    }
    if (!hasAligned || lowest === this.#lowest.lane) return;
    this.#lowest.lane = lowest;
    this.leader.reportWatermark(lowest);
  }

  #warnOfSilence(): void {
    for (const { input, isAwaited, awaits } of this.#sources.values()) {
      if (!isAwaited || input.isKnownBehind || awaits.length > 0) continue;
      this.#warnAt = Infinity;
      this.log.warn(
        `${labelOf(input.node)} is broadcast, so other sources wait until it has ended or caught up, and it has done neither. ` +
          'If it never will, call broadcast({ wait: false }), or have its reader return caughtUp: true.',
      );
    }
  }
}

/** Whether it takes part in watermark alignment. */
export function isAligned(node: GraphNode): boolean {
  return node.kind === 'source' && (node.time?.maxDriftMs ?? Infinity) < Infinity;
}

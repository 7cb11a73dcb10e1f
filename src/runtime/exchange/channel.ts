import type { Batch } from '../../operators/batch.ts';
import type { PackedRecords } from './packing.ts';

// A channel leads from one task to another, and keeps its order.

export interface TaskId {
  readonly lane: number;
  readonly stage: number;
}

/** A batch on its way along one route. Its records are packed if it leaves its thread. */
export interface Piece extends Pick<Batch, 'times' | 'marks'> {
  readonly route: number;
  readonly records: Batch['records'] | PackedRecords;
  /** The records are accumulators of a window, and not its input. */
  readonly isCombined?: boolean;
}

export type ChannelMessage =
  | { readonly kind: 'data'; readonly pieces: readonly Piece[] }
  | { readonly kind: 'barrier'; readonly id: number }
  /** The sender has no more data in this attempt, but barriers still follow. */
  | { readonly kind: 'done' };

/** The most data messages that may be in flight in one channel. It bounds how long a barrier waits. */
export const CHANNEL_CREDIT = 3;

/** Carries messages to the receiving task, and credit back to the sender. */
export interface Network {
  send(from: TaskId, to: TaskId, message: ChannelMessage): void;
  credit(from: TaskId, to: TaskId): void;
}

export const taskKey = ({ lane, stage }: TaskId): string => `${lane}/${stage}`;

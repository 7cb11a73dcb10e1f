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
  /** No more data follows in this attempt. Barriers do. */
  | { readonly kind: 'done' };

/** How many messages of data may be on their way in one channel. A barrier waits behind no more than these. */
export const CHANNEL_CREDIT = 3;

/** What carries messages, and the notice that one has been taken. */
export interface Network {
  send(from: TaskId, to: TaskId, message: ChannelMessage): void;
  credit(from: TaskId, to: TaskId): void;
}

export const taskKey = ({ lane, stage }: TaskId): string => `${lane}/${stage}`;

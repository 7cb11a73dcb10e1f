import type { Network, Parcel, TaskId } from '../../runtime/exchange/channel.ts';
import type { Lane } from '../../runtime/lane.ts';

/** What a lane asks of the others. */
export interface LaneExchange {
  deliver(from: TaskId, stage: number, parcel: Parcel): void;
  credit(stage: number, to: TaskId): void;
}

/** The part of a `LaneRunner` that a transport calls. */
export interface TransportReceiver extends LaneExchange {
  readonly lane: Lane | undefined;
  expectBarrier(id: number): void;
  raiseBarrier(id: number): void;
}

/** How a cluster carries the parcels and barriers of a seat that is a process of its own. */
export interface Transport extends Network {
  /** How long a parcel that is not full may wait for more. */
  readonly lingerMs: number;
  /** The seat takes parcels and barriers from now on. The next barrier is of the checkpoint after `restoredId`. */
  connect(runner: TransportReceiver, restoredId: number): void;
  /** Every parcel that goes before the barrier has been sent. */
  pass(): void;
  disconnect(): void;
}

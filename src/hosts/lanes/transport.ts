import type { Network, ChannelMessage, TaskId } from '../../runtime/exchange/channel.ts';
import type { Lane } from '../../runtime/lane.ts';

/** What a lane asks of the others. */
export interface LaneExchange {
  deliver(from: TaskId, stage: number, message: ChannelMessage): void;
  credit(stage: number, to: TaskId): void;
}

/** The part of a `LaneRunner` that a transport calls. */
export interface TransportReceiver extends LaneExchange {
  readonly lane: Lane | undefined;
  expectBarrier(id: number): void;
  raiseBarrier(id: number): void;
}

/** How a cluster carries the messages and barriers of a subtask that is a process of its own. */
export interface Transport extends Network {
  /** How long a message that is not full may wait for more. */
  readonly lingerMs: number;
  /** Starts delivering messages and barriers to `runner`. The next barrier belongs to the checkpoint after `restoredId`. */
  connect(runner: TransportReceiver, restoredId: number): void;
  /** Acknowledges the barrier. Every message that precedes it has been sent. */
  pass(): void;
  disconnect(): void;
}

import type { Plan } from '../plan.ts';
import { type Network, type ChannelMessage, type TaskId, taskKey } from './channel.ts';

interface Channel {
  readonly from: TaskId;
  readonly queue: ChannelMessage[];
  isDone: boolean;
}

export type Arrival = ChannelMessage & { readonly lane: number };

/** Reads the channels into one task, and aligns barriers: a channel that has delivered one is blocked until all have. */
export class InputGate {
  readonly #channels = new Map<string, Channel>();
  #order: Channel[];

  constructor(
    plan: Plan,
    private readonly task: TaskId,
    private readonly network: Network,
  ) {
    for (const route of plan.routes) {
      if (route.isChained || plan.stageOf(route.to.id) !== task.stage) continue;
      for (const lane of plan.senders(route, task.lane)) {
        const from = { lane, stage: plan.stageOf(route.from) };
        this.#channels.set(taskKey(from), { from, queue: [], isDone: false });
      }
    }
    this.#order = [...this.#channels.values()];
  }

  get isDone(): boolean {
    return this.#order.every(({ isDone }) => isDone);
  }

  add(from: TaskId, message: ChannelMessage): void {
    this.#channels.get(taskKey(from))!.queue.push(message);
  }

  /** Adds a barrier that the host has already aligned to every channel. */
  addToAll(message: ChannelMessage): void {
    for (const { queue } of this.#order) queue.push(message);
  }

  /**
   * Returns the next message, taking the channels in turn. It returns a barrier once, when every channel has delivered
   * it.
   */
  take(): Arrival | undefined {
    const index = this.#order.findIndex(({ queue }) => queue.length > 0 && queue[0]!.kind !== 'barrier');
    if (index < 0) return this.#takeBarrier();
    const channel = this.#order[index]!;
    this.#order = [...this.#order.slice(index + 1), ...this.#order.slice(0, index + 1)];
    const message = channel.queue.shift()!;
    if (message.kind === 'done') channel.isDone = true;
    else this.network.credit(channel.from, this.task);
    return { ...message, lane: channel.from.lane };
  }

  #takeBarrier(): Arrival | undefined {
    if (this.#order.some(({ queue }) => queue.length === 0)) return undefined;
    const [barrier] = this.#order.map(({ queue }) => queue.shift()!);
    return { ...barrier!, lane: this.task.lane };
  }
}

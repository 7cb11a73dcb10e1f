import type { Plan } from '../plan.ts';
import { type Network, type ChannelMessage, type TaskId, taskKey } from './channel.ts';

interface Channel {
  readonly from: TaskId;
  readonly queue: ChannelMessage[];
  isDone: boolean;
}

export type Arrival = ChannelMessage & { readonly lane: number };

/** The channels into one task. One whose barrier has come waits until all have theirs. */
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

  /** For a barrier that the host has aligned already. */
  addToAll(message: ChannelMessage): void {
    for (const { queue } of this.#order) queue.push(message);
  }

  /** The next message, with the channels taking turns. A barrier is given once, when it has come on all. */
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

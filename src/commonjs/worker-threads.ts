import threads from 'node:worker_threads';
import { adopt } from './realms.ts';

// Stands for node:worker_threads in the CommonJS build.

export const { Worker, isMainThread, parentPort, threadId } = threads;
export const workerData: unknown = threads.workerData;

/** A channel whose messages arrive as values of this realm. */
export class MessageChannel extends threads.MessageChannel {
  constructor() {
    super();
    for (const port of [this.port1, this.port2]) {
      const on = port.on.bind(port);
      port.on = (event: string, listener: (value: never) => void) =>
        on(
          event,
          event === 'message'
            ? (value: unknown) => listener(adopt(value) as never)
            : (listener as () => void),
        );
    }
  }
}

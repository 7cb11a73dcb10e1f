import { ownFile } from '../../base/own-files.ts';
import type { WorkerCall } from '../../runtime/contracts/sink.ts';

type Handler = (input: unknown, signal: AbortSignal) => Promise<unknown>;

/** Runs a sink's calls to the worker pool on one worker. */
export class WorkerCalls {
  readonly #running = new Map<number, AbortController>();

  async run(id: number, { module, name, input }: WorkerCall): Promise<unknown> {
    const stop = new AbortController();
    this.#running.set(id, stop);
    try {
      const href = module.startsWith('file:') ? module : ownFile(module).href;
      return await ((await import(href)) as Record<string, Handler>)[name]!(input, stop.signal);
    } finally {
      this.#running.delete(id);
    }
  }

  cancel(id: number): void {
    this.#running.get(id)?.abort();
  }
}

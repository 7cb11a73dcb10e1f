import { pause } from '../base/waiting.ts';
import { ASKER_POLL_MS, patiencePolls, Request } from '../runtime/requests.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { savepointKind, type SavepointRequest } from './request-handler.ts';

/** Asks whether a run is alive. A run answers from its start to its end, also between its attempts. */
export class RunProbe {
  #asked: { readonly runId: string; readonly request: Request<SavepointRequest> } | undefined;

  constructor(private readonly state: ObjectStore) {}

  /** Whether this run has answered since the last call. The first call for a run only asks. */
  async hasAnswered(runId: string): Promise<boolean> {
    if (this.#asked?.runId === runId) return this.#asked.request.takeAnswer();
    await this.withdraw();
    this.#asked = { runId, request: new Request(this.state, savepointKind(runId)) };
    await this.#asked.request.send({ stop: false, isOnlyProbe: true });
    return false;
  }

  async withdraw(): Promise<void> {
    await this.#asked?.request.withdraw();
    this.#asked = undefined;
  }
}

/** Resolves to whether a run answers. It waits several seconds before it resolves to false. */
export async function isRunAlive(state: ObjectStore, runId: string): Promise<boolean> {
  const probe = new RunProbe(state);
  try {
    for (let polls = 0; polls < patiencePolls(state); polls++) {
      if (await probe.hasAnswered(runId)) return true;
      await pause(ASKER_POLL_MS, undefined);
    }
    return false;
  } finally {
    await probe.withdraw();
  }
}

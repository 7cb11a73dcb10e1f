/**
 * Decides the fate of checkpoints. It does no I/O and has no clock: a host tells it what happened
 * and acts on the answer. Messages may come late, twice or in any order, and none of them changes
 * a checkpoint that is completed or aborted.
 */
export class Coordinator<Part> {
  #newestId = -Infinity;
  /** What each running checkpoint has gathered, by participant. */
  readonly #running = new Map<number, Map<string, Part>>();

  constructor(private readonly participants: ReadonlySet<string>) {}

  /** Ids must rise, so that one that is settled can never run again. */
  begin(id: number): void {
    if (id <= this.#newestId) throw new Error(`Checkpoint ${id} does not come after ${this.#newestId}`);
    this.#newestId = id;
    this.#running.set(id, new Map());
  }

  /** Returns all the parts, exactly once, when the last one arrives. The host then stores them. */
  acknowledge(id: number, participant: string, part: Part): ReadonlyMap<string, Part> | undefined {
    const parts = this.#running.get(id);
    if (!parts || parts.has(participant) || !this.participants.has(participant)) return undefined;
    parts.set(participant, part);
    return parts.size === this.participants.size ? parts : undefined;
  }

  /**
   * The host has stored the checkpoint. True, exactly once, if that completes it: everything up to it
   * may now be published. Older checkpoints that are still running are overtaken, and so aborted.
   */
  complete(id: number): boolean {
    if (this.#running.get(id)?.size !== this.participants.size) return false;
    for (const running of this.#running.keys()) if (running <= id) this.#running.delete(running);
    return true;
  }

  /** True if the checkpoint was running. This attempt publishes nothing on account of it. */
  abort(id: number): boolean {
    return this.#running.delete(id);
  }
}

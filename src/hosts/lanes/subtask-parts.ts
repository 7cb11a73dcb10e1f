import type { LaneParts, NodePart } from '../../runtime/lane.ts';

/** Collects the snapshots of a subtask's tasks for one checkpoint. Some can arrive before the leader asks. */
export class SubtaskParts {
  readonly whole: Promise<LaneParts>;
  readonly #parts = new Map<string, NodePart>();
  #resolve!: (parts: LaneParts) => void;

  constructor(private missing: number) {
    this.whole = new Promise((resolve) => (this.#resolve = resolve));
    if (missing === 0) this.#resolve(this.#parts);
  }

  add(parts: LaneParts): void {
    for (const [id, part] of parts) this.#parts.set(id, part);
    if (--this.missing === 0) this.#resolve(this.#parts);
  }
}

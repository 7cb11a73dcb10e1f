/** Under a limit, a chunk has the rows of this long at most, so that the load is even. */
const CHUNK_MS = 250;

/**
 * Spaces the selects of a snapshot, so that they read at most so many rows a second. It never waits itself: its
 * user reads the log meanwhile, and is woken. Idle time is not saved up, so no burst follows a pause.
 */
export class Throttle {
  #opensAtMs = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly rowsPerSecond: number = Infinity,
    private readonly wake: () => void,
  ) {}

  get maxChunkRows(): number {
    return Math.ceil((this.rowsPerSecond * CHUNK_MS) / 1000);
  }

  /** Whether a select may begin. If not, `wake` is called once it may, and then again until this is asked once more. */
  admits(): boolean {
    this.stop();
    const waitMs = this.#opensAtMs - performance.now();
    if (waitMs > 0) this.#wakeAfter(Math.ceil(waitMs));
    return waitMs <= 0;
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** A wake is lost if it comes just before a read begins to wait. */
  #wakeAfter(ms: number): void {
    this.#timer = setTimeout(() => {
      this.#wakeAfter(CHUNK_MS);
      this.wake();
    }, ms).unref();
  }

  /** Counts the rows that a select reads, whether or not they are used. */
  async charge<Result extends { readonly rows: { readonly length: number } }>(
    select: () => Promise<Result>,
  ): Promise<Result> {
    const beganAtMs = performance.now();
    const result = await select();
    this.#opensAtMs = Math.max(this.#opensAtMs, beganAtMs) + (result.rows.length * 1000) / this.rowsPerSecond;
    return result;
  }
}

import { refusal } from '../../base/errors.ts';
import { formatCount, formatSize } from '../../base/format.ts';
import { heapUse } from '../../state/heap-use.ts';
import type { Table } from '../../state/table/table.ts';
import { roughBytes } from '../../state/values/rough-bytes.ts';

/** About what the heap holds for a window, and for each record that it lists. */
const [WINDOW_BYTES, RECORD_BYTES] = [128, 12];

/** Stops the job when overlapping windows fill half the heap. They multiply each record, so little input can do that. */
export class OverlapLimit {
  readonly #limitBytes = heapUse().limit / 2;
  /** The number of additions that are safe before the next check. */
  #allowance = 0;
  #additions = 0;

  /** Lists of records share their records between windows, whereas each accumulator has its own copies. */
  constructor(
    private readonly contents: Table<unknown>,
    private readonly hasAccumulators: boolean,
  ) {}

  /** Called for each window that takes a record. */
  checkAddition(): void {
    this.#additions++;
    if (--this.#allowance >= 0) return;
    let [windows, contentBytes] = [0, 0];
    this.contents.forEach((entry) => {
      const value = this.contents.peek(entry);
      windows++;
      contentBytes += this.hasAccumulators ? roughBytes(value) : RECORD_BYTES * (value as unknown[]).length;
    });
    // Copies share their strings, so the estimate can be too high.
    const bytes = windows * WINDOW_BYTES + Math.min(contentBytes, heapUse().used);
    const room = Math.max(this.#limitBytes - bytes, this.#limitBytes / 16);
    // An addition to an accumulator can be of any size, so the checks grow apart only slowly.
    this.#allowance = Math.min(room / WINDOW_BYTES, Math.max(windows, this.#additions / 4));
    if (bytes <= this.#limitBytes) return;
    throw refusal(
      `its windows overlap, and ${formatCount(windows, 'window')} with contents of their own take over ${formatSize(this.#limitBytes)}, which is half of the heap. ` +
        'Let fewer overlap, as a longer slide does, or raise NODE_OPTIONS=--max-old-space-size. Sliding windows hold a record only once if ' +
        'they have no trigger or evictor, and use process, a ready-made function or an aggregate with merge.',
    );
  }
}

import type { SplitNews } from '../operators/time/source-head.ts';

/** Encoded bytes, or a frozen position, which can wait for the checkpoint to be encoded. */
export type HeldPosition = Uint8Array | { readonly frozen: unknown };

/** What a read has given. It has no position in the middle of a transaction. */
export interface ReadBatch {
  readonly news: SplitNews<unknown>;
  readonly position: HeldPosition | undefined;
}

/** At about this size a checkpoint is asked for, and at twice as much the source waits for it. */
const CHECKPOINT_BYTES = 64 * 2 ** 20;

/** Keeps what a source that cannot rewind has given, until a checkpoint covers it. It lasts through all attempts of a run. */
export class ReplayBuffer {
  /** Batches are numbered from the start of the state. */
  #first = 0;
  #kept: { readonly batch: ReadBatch; readonly bytes: number }[] = [];
  #bytes = 0;

  get batches(): ReadBatch[] {
    return this.#kept.map(({ batch }) => batch);
  }

  get needsCheckpoint(): boolean {
    return this.#bytes >= CHECKPOINT_BYTES;
  }

  get isFull(): boolean {
    return this.#bytes >= 2 * CHECKPOINT_BYTES;
  }

  at(number: number): ReadBatch | undefined {
    return this.#kept[number - this.#first]?.batch;
  }

  add({ news, position }: ReadBatch): void {
    // The source may use its array again. Measuring every record would cost as much as reading it.
    const records = [...news.records];
    const bytes =
      BATCH_BYTES +
      records.length * roughBytes(records[0], 0) +
      (news.deadLetters?.length ?? 0) * BATCH_BYTES;
    this.#kept.push({ batch: { news: { ...news, records }, position }, bytes });
    this.#bytes += bytes;
  }

  /** A checkpoint covers this many batches. */
  dropBefore(number: number): void {
    for (const { bytes } of this.#kept.splice(0, number - this.#first)) this.#bytes -= bytes;
    this.#first = Math.max(this.#first, number);
  }
}

const [BATCH_BYTES, VALUE_BYTES, MEASURED_DEPTH] = [512, 16, 4];

function roughBytes(value: unknown, depth: number): number {
  if (typeof value === 'string') return VALUE_BYTES + value.length;
  if (ArrayBuffer.isView(value)) return 4 * VALUE_BYTES + value.byteLength;
  if (typeof value !== 'object' || value === null || depth === MEASURED_DEPTH) return VALUE_BYTES;
  return Object.values(value).reduce(
    (sum: number, field) => sum + roughBytes(field, depth + 1),
    2 * VALUE_BYTES,
  );
}

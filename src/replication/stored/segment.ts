import { ByteWriter } from '../../base/byte-writer.ts';
import { withRoom } from '../../base/collections.ts';
import { TempFile } from '../../storage/temp-file.ts';

/** Records begin at multiples of this, so one bit for each slot can say which are removed. */
export const SLOT_BYTES = 16;
/** A record is its length, its space, the number of its hashes, those hashes, and its value. Numbers have 32 bits. */
export const [SPACE_AT, HASH_COUNT_AT, HASHES_AT] = [4, 8, 12];
const READ_BYTES = 512;
const SCAN_BYTES = 256 * 1024;

export const paddedLength = (length: number): number => Math.ceil(length / SLOT_BYTES) * SLOT_BYTES;

/** The part of a segment that was last read. All segments of a store share one. */
export class ReadBuffer {
  bytes = Buffer.allocUnsafe(SCAN_BYTES);
  segment: Segment | undefined;
  start = 0;
  end = 0;
  /** The record that was asked for lies in `record`, from `at` on. */
  record: Buffer = this.bytes;
  at = 0;
}

/** Records, end to end. It is in memory while it grows, and in a temporary file once it is sealed. */
export class Segment {
  /** A bit for each slot, set where a removed record begins. */
  removed = new Int32Array(0);
  /** For each space that it has records of, the bytes of those that are not removed. */
  readonly liveBytes = new Map<number, number>();
  /** It has values that the next checkpoint must not keep. */
  mustBeRewritten = false;
  #content: ByteWriter | TempFile;

  constructor(
    readonly id: number,
    writer: ByteWriter,
  ) {
    this.#content = writer;
  }

  get size(): number {
    return this.#content instanceof TempFile ? this.#content.size : this.#content.length;
  }

  isRemoved(slot: number): boolean {
    return slot >>> 5 < this.removed.length && (this.removed[slot >>> 5]! & (1 << slot)) !== 0;
  }

  /** Marks the slots that these bits of one word stand for. */
  markRemoved(word: number, bits: number): void {
    this.removed = withRoom(this.removed, word);
    this.removed[word]! |= bits;
  }

  count(space: number, bytes: number): void {
    this.liveBytes.set(space, (this.liveBytes.get(space) ?? 0) + bytes);
  }

  seal(): void {
    const bytes = (this.#content as ByteWriter).view();
    const file = (this.#content = new TempFile());
    file.append(bytes);
  }

  /** Makes the record in a slot the buffer's `record`. */
  read(slot: number, buffer: ReadBuffer): void {
    const [content, offset] = [this.#content, slot * SLOT_BYTES];
    if (content instanceof ByteWriter) {
      buffer.record = content.bytes;
      buffer.at = offset;
      return;
    }
    const isNear = buffer.segment === this && offset >= buffer.start && offset <= buffer.end;
    if (!isNear || offset + HASHES_AT > buffer.end) this.#fill(content, buffer, offset, 0, isNear);
    const length = buffer.bytes.readInt32LE(offset - buffer.start);
    if (offset + length > buffer.end) this.#fill(content, buffer, offset, length, isNear);
    buffer.record = buffer.bytes;
    buffer.at = offset - buffer.start;
  }

  /** Reads all of a sealed segment into a writer's memory. */
  bytes(into: ByteWriter): Buffer {
    into.reserve(this.size);
    (this.#content as TempFile).read(into.bytes, 0, this.size);
    return into.bytes.subarray(0, this.size);
  }

  close(): void {
    if (this.#content instanceof TempFile) this.#content.close();
  }

  /** Reads ahead twice as far each time while records are asked for in order. */
  #fill(file: TempFile, buffer: ReadBuffer, offset: number, least: number, isInOrder: boolean): void {
    const ahead = isInOrder ? Math.min(SCAN_BYTES, 2 * (buffer.end - buffer.start)) : 0;
    const count = Math.min(file.size - offset, Math.max(least, ahead, READ_BYTES));
    if (count > buffer.bytes.length) buffer.bytes = Buffer.allocUnsafe(count);
    file.read(buffer.bytes, offset, count);
    buffer.segment = this;
    buffer.start = offset;
    buffer.end = offset + count;
  }
}

import { isDeepStrictEqual } from 'node:util';
import { randomInt, randomUUID } from 'node:crypto';
import { ByteWriter } from '../../base/byte-writer.ts';
import type { SavedFiles, StateFileSet } from '../../runtime/contracts/source.ts';
import { HashIndex } from './hash-index.ts';
import { RemovalLog } from './removal-log.ts';
import {
  HASH_COUNT_AT,
  HASHES_AT,
  paddedLength,
  ReadBuffer,
  Segment,
  SLOT_BYTES,
  SPACE_AT,
} from './segment.ts';
import { sumOf } from '../../base/collections.ts';
import { newerFormat, TailraceError, stateError } from '../../base/errors.ts';

const VERSION = 1;
/** An address is the id of a segment times this, plus a slot. */
const SLOTS = 2 ** 20;
const [SEGMENT_NAME, REMOVALS_NAME] = ['rows-', 'removed-'];
/** Each checkpoint ends a segment. Once there are this many small ones, they are joined. */
const MAX_SMALL_SEGMENTS = 16;

export interface StoreLimits {
  /** At most `SLOTS * SLOT_BYTES`. */
  readonly segmentBytes: number;
  readonly indexEntries: number;
}

const LIMITS: StoreLimits = { segmentBytes: 8 * 2 ** 20, indexEntries: 2 ** 20 };

/** What a position says of the store. The records themselves are in the checkpoint's files. */
export interface SavedStore {
  readonly version: number;
  /** Hashes begin with it, so that nobody can choose keys that collide. */
  readonly seed: number;
  /** Goes into digests that leave the store, so that hidden values cannot be guessed from them. */
  readonly salt: string;
  /** The number of records in each space. */
  readonly counts: ReadonlyMap<number, number>;
  readonly nextSpace: number;
}

/**
 * Records on disk, each in a space and found by any of its hashes. It is a log of segments, which never change, so a
 * checkpoint writes only what is new. The index is not saved: a restore builds it from the hashes in the records.
 *
 * An address is valid until the next checkpoint, which may move records.
 */
export class RowStore {
  readonly seed: number;
  readonly salt: string;
  /** `read` leaves a record here. */
  readonly buffer = new ReadBuffer();
  readonly #segments = new Map<number, Segment>();
  readonly #counts = new Map<number, number>();
  readonly #removals = new RemovalLog(() => REMOVALS_NAME + this.#nextFile++);
  readonly #writer = new ByteWriter();
  /** A checkpoint reads one segment after another into this. */
  readonly #copy = new ByteWriter();
  #index: HashIndex | undefined;
  /** The segment that grows. */
  #head: Segment | undefined;
  /** The segment of the last address, since addresses mostly come in order. */
  #last: Segment | undefined;
  #nextFile: number;
  #nextSpace: number;
  #recordStart = 0;

  private constructor(
    saved: SavedStore | undefined,
    nextFile: number,
    private readonly limits: StoreLimits,
  ) {
    this.#nextFile = nextFile;
    this.seed = saved?.seed ?? randomInt(2 ** 31);
    this.salt = saved?.salt ?? randomUUID();
    this.#nextSpace = saved?.nextSpace ?? 0;
  }

  /** If the files are missing or damaged, the store has none of the saved spaces, and `onLoss` is told why. */
  static async open(
    saved: SavedStore | undefined,
    files: SavedFiles,
    onLoss: (why: string) => void,
    limits = LIMITS,
  ): Promise<RowStore> {
    if (saved && saved.version > VERSION) throw newerFormat('its stored rows', saved.version, VERSION);
    // The engine knows a file by its name, so no name is used again.
    const nextFile = Math.max(-1, ...Array.from(files.keys(), numberIn)) + 1;
    const store = new RowStore(saved, nextFile, limits);
    try {
      if (saved) await store.#restore(saved, files);
      return store;
    } catch (error) {
      store.close();
      if (!(error instanceof TailraceError) || error.kind !== 'state') throw error;
      onLoss(error.message);
      return new RowStore(saved, nextFile, limits);
    }
  }

  /** Undefined while it has no space. */
  get saved(): SavedStore | undefined {
    if (this.#counts.size === 0) return undefined;
    return {
      version: VERSION,
      seed: this.seed,
      salt: this.salt,
      counts: new Map(this.#counts),
      nextSpace: this.#nextSpace,
    };
  }

  newSpace(): number {
    this.#counts.set(this.#nextSpace, 0);
    return this.#nextSpace++;
  }

  /** Undefined if there is no such space. */
  countOf(space: number): number | undefined {
    return this.#counts.get(space);
  }

  dropSpace(space: number): void {
    this.#counts.delete(space);
    for (const segment of this.#segments.values())
      if (segment.liveBytes.delete(space)) segment.mustBeRewritten = true;
  }

  /** Begins a record. Append its hashes as 32-bit numbers, and then its value; then call `end`. */
  begin(space: number): ByteWriter {
    const writer = this.#writer;
    if (writer.length >= this.limits.segmentBytes) this.#seal();
    if (!this.#head) this.#segments.set(this.#nextFile, (this.#head = new Segment(this.#nextFile++, writer)));
    this.#recordStart = writer.length;
    writer.int32(0);
    writer.int32(space);
    writer.int32(0);
    return writer;
  }

  end(hashCount: number): void {
    const [writer, start] = [this.#writer, this.#recordStart];
    const length = writer.length - start;
    writer.reserve(SLOT_BYTES);
    for (const end = start + paddedLength(length); writer.length < end;) writer.bytes[writer.length++] = 0;
    writer.setInt32(start, length);
    writer.setInt32(start + HASH_COUNT_AT, hashCount);
    this.#register(this.#head!, writer.bytes, start, start / SLOT_BYTES);
  }

  /** The addresses of the records with this hash, oldest first. They can be of any space. */
  find(hash: number): number[] {
    return this.#index?.find(hash) ?? [];
  }

  readonly isLive = (address: number): boolean =>
    this.#segmentOf(address)?.isRemoved(address % SLOTS) === false;

  /** Reads a record into `buffer`, and returns where its value starts there. Returns -1 if it is of another space. */
  read(address: number, space: number): number {
    this.#segmentOf(address)!.read(address % SLOTS, this.buffer);
    const { record, at } = this.buffer;
    if (record.readInt32LE(at + SPACE_AT) !== space) return -1;
    return at + HASHES_AT + 4 * record.readInt32LE(at + HASH_COUNT_AT);
  }

  remove(address: number): void {
    const [segment, slot] = [this.#segmentOf(address)!, address % SLOTS];
    segment.read(slot, this.buffer);
    const { record, at } = this.buffer;
    const space = record.readInt32LE(at + SPACE_AT);
    segment.markRemoved(slot >>> 5, 1 << slot);
    segment.count(space, -paddedLength(record.readInt32LE(at)));
    this.#removals.note(segment, slot >>> 5, 1 << slot);
    this.#counts.set(space, this.#counts.get(space)! - 1);
  }

  /** Yields the addresses of the records that a space has now, unless they are removed before their turn. */
  *scan(space: number): Generator<number> {
    const segments = [...this.#segments.values()].filter(({ liveBytes }) => liveBytes.get(space));
    for (const [segment, size] of segments.map((it) => [it, it.size] as const))
      for (const slot of this.#slotsOf(segment, size))
        if (this.buffer.record.readInt32LE(this.buffer.at + SPACE_AT) === space)
          yield segment.id * SLOTS + slot;
  }

  /** The next checkpoint's files have no record that is removed by now. */
  eraseRemoved(): void {
    for (const segment of this.#segments.values()) segment.mustBeRewritten ||= segment.removed.some(Boolean);
  }

  /** The files of a checkpoint. Their contents can be fetched, one at a time, until the next call. */
  files(): StateFileSet {
    this.#compact();
    this.#seal();
    const files = new Map<string, (() => Uint8Array) | undefined>();
    for (const segment of this.#segments.values())
      files.set(SEGMENT_NAME + segment.id, () => segment.bytes(this.#copy));
    for (const [name, bytes] of this.#removals.files(this.#segments.values()))
      files.set(name, bytes && (() => bytes));
    return files;
  }

  close(): void {
    this.#index?.close();
    for (const segment of this.#segments.values()) segment.close();
    this.#segments.clear();
  }

  async #restore({ counts }: SavedStore, files: SavedFiles): Promise<void> {
    const namesOf = (prefix: string): string[] => [...files.keys()].filter((name) => name.startsWith(prefix));
    for (const space of counts.keys()) this.#counts.set(space, 0);
    // The newest come first, since a running job soonest deletes those.
    for (const id of namesOf(SEGMENT_NAME)
      .map(numberIn)
      .sort((a, b) => b - a))
      this.#segments.set(id, new Segment(id, this.#writer));
    for (const name of namesOf(REMOVALS_NAME))
      this.#removals.restore(name, await files.get(name)!(), this.#segments);
    for (const segment of this.#segments.values()) {
      this.#writer.append(await files.get(SEGMENT_NAME + segment.id)!());
      for (const slot of this.#slotsOf(segment, segment.size))
        this.#register(segment, this.buffer.record, this.buffer.at, slot);
      segment.seal();
      this.#writer.length = 0;
    }
    if (!isDeepStrictEqual(this.#counts, counts))
      throw stateError('The checkpoint lacks some of their files.');
  }

  /** Counts and indexes the record at `at`. */
  #register(segment: Segment, record: Buffer, at: number, slot: number): void {
    const space = record.readInt32LE(at + SPACE_AT);
    const index = (this.#index ??= new HashIndex(this.isLive, this.limits.indexEntries));
    this.#counts.set(space, this.#counts.get(space)! + 1);
    segment.count(space, paddedLength(record.readInt32LE(at)));
    for (let hash = record.readInt32LE(at + HASH_COUNT_AT) - 1; hash >= 0; hash--)
      index.add(record.readInt32LE(at + HASHES_AT + 4 * hash), segment.id * SLOTS + slot);
  }

  /** Yields the slot of each live record, which is then in `buffer`. */
  *#slotsOf(segment: Segment, size: number): Generator<number> {
    for (let slot = 0, slots; slot * SLOT_BYTES < size; slot += slots) {
      segment.read(slot, this.buffer);
      const { record, at } = this.buffer;
      slots = paddedLength(record.readInt32LE(at)) / SLOT_BYTES;
      const space = record.readInt32LE(at + SPACE_AT);
      if (!this.#counts.has(space)) segment.mustBeRewritten = true;
      else if (segment.isRemoved(slot)) segment.count(space, 0);
      else yield slot;
    }
  }

  #segmentOf(address: number): Segment | undefined {
    const id = Math.floor(address / SLOTS);
    return this.#last?.id === id ? this.#last : (this.#last = this.#segments.get(id));
  }

  #seal(): void {
    this.#head?.seal();
    this.#head = undefined;
    this.#writer.length = 0;
  }

  /**
   * Moves the live records out of the segments that are small or more than half removed. A dropped space goes at once, since
   * it may have values that a transform now hides.
   */
  #compact(): void {
    const liveOf = ({ liveBytes }: Segment): number => sumOf([...liveBytes.values()], Number);
    const isWasteful = (segment: Segment): boolean =>
      segment.mustBeRewritten || liveOf(segment) < segment.size / 2;
    if (this.#head && isWasteful(this.#head)) this.#seal();
    const sealed = [...this.#segments.values()].filter((segment) => segment !== this.#head);
    const small = sealed.filter(({ size }) => size < this.limits.segmentBytes / 4);
    for (const segment of new Set([
      ...sealed.filter(isWasteful),
      ...(small.length > MAX_SMALL_SEGMENTS ? small : []),
    ])) {
      for (
        const slots = this.#slotsOf(segment, liveOf(segment) > 0 ? segment.size : 0);
        !slots.next().done;
      ) {
        const { record, at } = this.buffer;
        const space = record.readInt32LE(at + SPACE_AT);
        this.#counts.set(space, this.#counts.get(space)! - 1);
        this.begin(space).append(record, at + HASHES_AT, at + record.readInt32LE(at));
        this.end(record.readInt32LE(at + HASH_COUNT_AT));
      }
      segment.close();
      this.#segments.delete(segment.id);
      this.#last = undefined;
    }
  }
}

function numberIn(name: string): number {
  return Number(name.slice(name.indexOf('-') + 1));
}

import { dataError } from '../../../base/errors.ts';
import type { DynamicBuckets } from '../options.ts';

/** Java keeps a bucket's number in a short. */
const MAX_BUCKETS = 2 ** 15 - 1;
const FIRST_CAPACITY = 1024;

/**
 * Knows the bucket of each key of one partition by the key's hash, and gives a new key the first bucket with room. It is
 * a hash table in typed arrays, since a Map takes five times the memory and holds only 2^24 entries.
 */
export class BucketAssigner {
  size = 0;
  #hashes = new Int32Array(FIRST_CAPACITY);
  /** The bucket plus 1, or 0 in a free slot. */
  #buckets = new Uint16Array(FIRST_CAPACITY);
  readonly #counts: number[] = [];
  /** The buckets before this one are full. */
  #open = 0;

  constructor(private readonly limits: DynamicBuckets) {}

  /** It is above the number of any bucket that was given. */
  get bucketCount(): number {
    return this.#counts.length;
  }

  bucketOf(hash: number): number {
    const known = this.#buckets[this.#slotOf(hash)]!;
    if (known > 0) return known - 1;
    const { targetRows, maxBuckets } = this.limits;
    while ((this.#counts[this.#open] ?? 0) >= targetRows) this.#open++;
    const bucket = maxBuckets && this.#open >= maxBuckets ? Math.abs(hash % maxBuckets) : this.#open;
    if (bucket >= MAX_BUCKETS)
      throw dataError(`a partition needs over ${MAX_BUCKETS} buckets. Raise dynamic-bucket.target-row-num.`);
    this.set(hash, bucket);
    return bucket;
  }

  set(hash: number, bucket: number): void {
    const slot = this.#slotOf(hash);
    if (this.#buckets[slot] === 0) this.size++;
    if (this.#buckets[slot] !== bucket + 1) this.#counts[bucket] = (this.#counts[bucket] ?? 0) + 1;
    this.#hashes[slot] = hash;
    this.#buckets[slot] = bucket + 1;
    if (this.size > 0.75 * this.#hashes.length) this.#grow();
  }

  #slotOf(hash: number): number {
    const mask = this.#hashes.length - 1;
    let slot = hash & mask;
    while (this.#buckets[slot] !== 0 && this.#hashes[slot] !== hash) slot = (slot + 1) & mask;
    return slot;
  }

  #grow(): void {
    const [hashes, buckets] = [this.#hashes, this.#buckets];
    this.#hashes = new Int32Array(2 * hashes.length);
    this.#buckets = new Uint16Array(2 * hashes.length);
    for (let old = 0; old < hashes.length; old++) {
      if (buckets[old] === 0) continue;
      const slot = this.#slotOf(hashes[old]!);
      this.#hashes[slot] = hashes[old]!;
      this.#buckets[slot] = buckets[old]!;
    }
  }
}

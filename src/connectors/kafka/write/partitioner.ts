const [SEED, MULTIPLIER] = [0x9747b28c, 0x5bd1e995];

/** As Kafka's Java client chooses, by murmur2. The client's own takes time by the square of the key's length. */
export function partitionOfKey(key: Buffer, partitions: number): number {
  const tailAt = key.length & ~3;
  let hash = SEED ^ key.length;
  for (let at = 0; at < tailAt; at += 4) {
    const word = Math.imul(key.readInt32LE(at), MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (tailAt < key.length) hash = Math.imul(hash ^ key.readUIntLE(tailAt, key.length - tailAt), MULTIPLIER);
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitions;
}

import v8 from 'node:v8';

/** V8's limit counts the room for new objects, in which no state stays. Node 24 and later have more than this. */
const YOUNG_BYTES = 48 * 2 ** 20;

/** Exact where it is given, which matters in a small heap. The last one counts, as for Node. */
const GIVEN_MB = [process.env.NODE_OPTIONS, ...process.execArgv]
  .join(' ')
  .match(/(?<=--max[-_]old[-_]space[-_]size=)\d+/g)
  ?.at(-1);

/** In bytes, what this thread's heap holds, with its garbage, and how much it can keep. */
export function heapUse(): { used: number; limit: number } {
  const { used_heap_size: used, heap_size_limit: whole } = v8.getHeapStatistics();
  const given = Number(GIVEN_MB) * 2 ** 20;
  return { used, limit: given > 0 && given < whole ? given : Math.max(whole - YOUNG_BYTES, whole / 4) };
}

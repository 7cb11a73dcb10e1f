import v8 from 'node:v8';

/** V8's heap limit includes the young generation, in which no state stays. Node 24 and later have a larger one. */
const YOUNG_BYTES = 48 * 2 ** 20;

/** The heap size on the command line is exact, which matters for a small heap. As in Node, the last one counts. */
const GIVEN_MB = [process.env.NODE_OPTIONS, ...process.execArgv]
  .join(' ')
  .match(/(?<=--max[-_]old[-_]space[-_]size=)\d+/g)
  ?.at(-1);

/** Returns the bytes that this thread's heap uses, including garbage, and its limit. */
export function heapUse(): { used: number; limit: number } {
  const { used_heap_size: used, heap_size_limit: whole } = v8.getHeapStatistics();
  const given = Number(GIVEN_MB) * 2 ** 20;
  return { used, limit: given > 0 && given < whole ? given : Math.max(whole - YOUNG_BYTES, whole / 4) };
}

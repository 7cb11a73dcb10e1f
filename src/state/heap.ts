import v8 from 'node:v8';

/** V8's limit counts the room for new objects, in which no state stays. */
const YOUNG_BYTES = 48 * 2 ** 20;

/** In bytes, what this thread's heap holds, with its garbage, and how much it can keep. */
export function heapUse(): { used: number; limit: number } {
  const { used_heap_size: used, heap_size_limit: whole } = v8.getHeapStatistics();
  return { used, limit: Math.max(whole - YOUNG_BYTES, whole / 4) };
}

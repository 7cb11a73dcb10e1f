/** Replaces the first item of a binary heap, and restores the heap order. A sorted array is a valid heap. */
export function replaceFirst<T>(heap: T[], item: T, compare: (a: T, b: T) => number): void {
  let at = 0;
  for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
    if (child + 1 < heap.length && compare(heap[child + 1]!, heap[child]!) < 0) child++;
    if (compare(item, heap[child]!) <= 0) break;
    heap[at] = heap[child]!;
  }
  heap[at] = item;
}

export function pushToHeap<T>(heap: T[], item: T, compare: (a: T, b: T) => number): void {
  let at = heap.length;
  for (; at > 0 && compare(item, heap[(at - 1) >> 1]!) < 0; at = (at - 1) >> 1)
    heap[at] = heap[(at - 1) >> 1]!;
  heap[at] = item;
}

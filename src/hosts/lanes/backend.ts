import { constants, PerformanceObserver } from 'node:perf_hooks';
import type { Logger } from '../../base/log.ts';
import type { Closer } from '../../runtime/closer.ts';
import { heapUse } from '../../state/heap-use.ts';
import type { StateStore } from '../../state/store.ts';

/** Where keyed state lives while a job runs. Checkpoints are the same for both. */
export type Backend =
  | { readonly kind: 'heap' }
  /** `cacheEntries` is for each step. It defaults to a share of the heap. */
  | { readonly kind: 'disk'; readonly cacheEntries?: number };

export const DISK_ADVICE =
  "run with --state-backend disk (in runJob, stateBackend: 'disk'), which takes the same checkpoints";

const HEAP_BYTES_PER_CACHED_ENTRY = 4096;
const ALARMING_HEAP_SHARE = 0.6;

/** Returns a function that puts each of a lane's `count` state stores on the backend, before the store is restored. */
export function prepareStores(
  backend: Backend,
  count: number,
  closer: Closer,
  log: Logger,
): (store: StateStore) => Promise<void> {
  if (backend.kind === 'heap') {
    if (count > 0) closer.add('The watch on the heap', watchHeap(log));
    return async () => undefined;
  }
  const { cacheEntries = heapUse().limit / HEAP_BYTES_PER_CACHED_ENTRY / count } = backend;
  return async (store) => {
    if (!store.isKeyed) return;
    const { Disk } = await import('../../state/disk/disk.ts');
    store.moveTo(closer.add('The state on disk', new Disk()), cacheEntries);
  };
}

/** Warns once if much of the heap is still in use after a full collection. */
function watchHeap(log: Logger): { close(): void } {
  const observer = new PerformanceObserver((list) => {
    const collections = list.getEntries() as { name: string; detail?: { kind: number } }[];
    const isFull = collections.some(({ detail }) => detail?.kind === constants.NODE_PERFORMANCE_GC_MAJOR);
    const { used, limit } = heapUse();
    if (!isFull || used < ALARMING_HEAP_SHARE * limit) return;
    observer.disconnect();
    const megabytes = (bytes: number): number => Math.round(bytes / 2 ** 20);
    log.warn(
      `The heap holds ${megabytes(used)} of its ${megabytes(limit)} MB, and the job dies when it is full. If that is state, ` +
        `${DISK_ADVICE}. Or raise the limit with NODE_OPTIONS=--max-old-space-size.`,
    );
  });
  observer.observe({ entryTypes: ['gc'] });
  return { close: () => observer.disconnect() };
}

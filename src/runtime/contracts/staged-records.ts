import type { SinkWriter } from './sink.ts';

/** A writer holds about this much for one checkpoint before it applies backpressure. */
const MAX_STAGED_BYTES = 64 * 2 ** 20;

/**
 * A writer for a target that cannot hide what it is given. The checkpoint itself holds the items, and the committer
 * sends them, so each is the same, in the same place, however often it is sent. A full writer holds the input back
 * until the next checkpoint.
 */
export function stagingWriter<T, Item>(
  itemOf: (record: T) => Item,
  bytesOf: (item: Item, record: T) => number,
): SinkWriter<T, { readonly version: 1; readonly items: readonly Item[] }> {
  let items: Item[] = [];
  let bytes = 0;
  let wake: (() => void) | undefined;
  return {
    write(records) {
      for (const record of records) {
        const item = itemOf(record);
        bytes += bytesOf(item, record);
        items.push(item);
      }
    },
    catchUp: () => (bytes < MAX_STAGED_BYTES ? undefined : new Promise((resolve) => (wake = resolve))),
    prepare() {
      const staged = items;
      [items, bytes] = [[], 0];
      wake?.();
      return staged.length === 0 ? undefined : { version: 1, items: staged };
    },
    close: () => wake?.(),
  };
}

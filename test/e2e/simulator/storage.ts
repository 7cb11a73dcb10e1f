import type { SmallStore } from '../../../src/storage/object-store.ts';
import type { Thread } from './thread.ts';

/** The state directory, which outlives every process. */
export class Storage {
  /** The thread that wrote the newest checkpoint. */
  owner: Thread | undefined;
  #newestId = 0;
  readonly #objects = new Map<string, Uint8Array>();

  seenFrom(thread: Thread): SmallStore {
    const objects = this.#objects;
    return {
      locate: (key = 'the simulated state') => key,
      read: (key) => thread.call(`read ${key}`, () => objects.get(key) && Buffer.from(objects.get(key)!)),
      // Worse than a real store, which never shows a part: no checkpoint may name a file whose write has failed.
      write: (key, bytes) =>
        thread.call(`write ${key}`, () => void objects.set(key, bytes), {
          tear: () => objects.set(key, bytes.subarray(0, bytes.length >> 1)),
        }),
      create: (key, bytes) => thread.call(`create ${key}`, () => this.#create(key, bytes, thread)),
      list: (folder) =>
        thread.call(`list ${folder}`, () =>
          [...objects.keys()]
            .filter((key) => key.startsWith(`${folder}/`))
            .map((key) => key.slice(folder.length + 1)),
        ),
      delete: (key) => thread.call(`delete ${key}`, () => void objects.delete(key)),
    };
  }

  #create(key: string, bytes: Uint8Array, thread: Thread): boolean {
    if (this.#objects.has(key)) return false;
    this.#objects.set(key, bytes);
    const id = Number(/checkpoint-(\d+)$/.exec(key)?.[1]);
    if (id > this.#newestId) [this.#newestId, this.owner] = [id, thread];
    return true;
  }
}

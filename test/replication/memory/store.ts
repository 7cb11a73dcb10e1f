import type { ObjectStore } from '../../../src/storage/object-store.ts';

/** Stands for a call to a server. The simulator delays it, and lets it fail before or after its effect. */
export type Io = <T>(what: string, effect: () => T, options?: { isCommit?: boolean }) => Promise<T>;

export const direct: Io = async (_, effect) => effect();

/** As much of a store as replication uses. */
export function memoryStore(objects = new Map<string, Uint8Array>(), io = direct, folder = ''): ObjectStore {
  const store: Partial<ObjectStore> = {
    locate: (key = '') => `memory:${folder}${key}`,
    under: (name) => memoryStore(objects, io, `${folder}${name}/`),
    read: (key) =>
      io(
        `read a file of ${folder}`,
        () => objects.get(folder + key) && Buffer.from(objects.get(folder + key)!),
      ),
    write: (key, bytes) =>
      io(`write a file of ${folder}`, () => void objects.set(folder + key, bytes as Uint8Array)),
    delete: (key) => io(`delete a file of ${folder}`, () => void objects.delete(folder + key)),
  };
  return store as ObjectStore;
}

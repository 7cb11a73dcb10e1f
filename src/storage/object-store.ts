/**
 * Whole objects under `/`-separated keys. What a finished call wrote survives a power cut, and
 * no reader ever sees part of an object.
 */
export interface ObjectStore {
  /** Where a key is, for messages. */
  locate(key?: string): string;
  /** Undefined if there is no such object. */
  read(key: string): Promise<Buffer | undefined>;
  /** Creates or replaces. */
  write(key: string, bytes: Uint8Array): Promise<void>;
  /** Creates only if absent. Of several racing callers, exactly one gets true. */
  create(key: string, bytes: Uint8Array): Promise<boolean>;
  /** The names directly under a folder, in no order. Empty if there is no such folder. */
  list(folder: string): Promise<string[]>;
  /** The key of every object, in no order. */
  keys(): Promise<string[]>;
  /** Removes the folders that hold nothing, the store's own included, where folders exist apart from objects. */
  prune(): Promise<void>;
  /** Deleting what is absent is no error. */
  delete(key: string): Promise<void>;
}

/** The numbers of the objects named `<prefix><number>` in a folder, ascending. */
export async function listNumbered(store: ObjectStore, folder: string, prefix: string): Promise<number[]> {
  return (await store.list(folder))
    .filter((name) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)))
    .map((name) => Number(name.slice(prefix.length)))
    .sort((a, b) => a - b);
}

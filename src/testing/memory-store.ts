import type { SmallStore } from '../storage/object-store.ts';

export class MemoryStore implements SmallStore {
  readonly #objects = new Map<string, Uint8Array>();

  locate(key?: string): string {
    return key ?? "The test's checkpoint";
  }

  async read(key: string): Promise<Buffer | undefined> {
    const bytes = this.#objects.get(key);
    return bytes && Buffer.from(bytes);
  }

  async write(key: string, bytes: Uint8Array): Promise<void> {
    this.#objects.set(key, bytes);
  }

  async create(key: string, bytes: Uint8Array): Promise<boolean> {
    if (this.#objects.has(key)) return false;
    this.#objects.set(key, bytes);
    return true;
  }

  async list(folder: string): Promise<string[]> {
    return [...this.#objects.keys()]
      .filter((key) => key.startsWith(`${folder}/`))
      .map((key) => key.slice(folder.length + 1));
  }

  async delete(key: string): Promise<void> {
    this.#objects.delete(key);
  }
}

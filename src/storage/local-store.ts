import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, TailraceError } from '../base/errors.ts';
import { ifPresent, makeFolder, syncFolder } from './disk.ts';
import type { ObjectStore } from './object-store.ts';

const TEMPORARY = /^\..*\.tmp$/;

export class LocalStore implements ObjectStore {
  readonly #root: string;

  constructor(root: string) {
    this.#root = path.resolve(root);
  }

  locate(key = ''): string {
    const file = path.join(this.#root, key);
    if (path.relative(this.#root, file).split(path.sep)[0] === '..') {
      throw new TailraceError('data', `The name "${key}" points outside ${this.#root}, so it is not used.`);
    }
    return file;
  }

  read(key: string): Promise<Buffer | undefined> {
    return ifPresent(fs.readFile(this.locate(key)));
  }

  write(key: string, bytes: Uint8Array): Promise<void> {
    return this.#place(key, bytes, fs.rename);
  }

  async create(key: string, bytes: Uint8Array): Promise<boolean> {
    try {
      // Unlike rename, link refuses a name that is taken.
      await this.#place(key, bytes, fs.link);
      return true;
    } catch (error) {
      if (codeOf(error) === 'EEXIST' && (error as NodeJS.ErrnoException).syscall === 'link') return false;
      throw error;
    }
  }

  async list(folder: string): Promise<string[]> {
    return (await ifPresent(fs.readdir(this.locate(folder)))) ?? [];
  }

  async keys(): Promise<string[]> {
    return (await this.#walk('')).files;
  }

  async prune(): Promise<void> {
    for (const folder of (await this.#walk('')).folders) {
      await fs.rmdir(this.locate(folder)).catch((error: unknown) => {
        if (!['ENOTEMPTY', 'EEXIST', 'ENOENT'].includes(codeOf(error) ?? '')) throw error;
      });
    }
  }

  async delete(key: string): Promise<void> {
    await ifPresent(fs.unlink(this.locate(key)));
  }

  /** A folder comes after those inside it. */
  async #walk(folder: string): Promise<{ files: string[]; folders: string[] }> {
    const found = { files: [] as string[], folders: [] as string[] };
    for (const entry of (await ifPresent(fs.readdir(this.locate(folder), { withFileTypes: true }))) ?? []) {
      const key = path.posix.join(folder, entry.name);
      if (entry.isDirectory()) {
        const inner = await this.#walk(key);
        found.files = found.files.concat(inner.files);
        found.folders.push(...inner.folders);
      } else if (!TEMPORARY.test(entry.name)) found.files.push(key);
    }
    found.folders.push(folder);
    return found;
  }

  async #place(
    key: string,
    bytes: Uint8Array,
    name: (from: string, to: string) => Promise<void>,
  ): Promise<void> {
    const file = this.locate(key);
    const folder = path.dirname(file);
    const temporary = path.join(folder, `.${randomUUID()}.tmp`);
    const start = async (): Promise<true> => {
      await makeFolder(folder);
      await fs.writeFile(temporary, bytes, { flush: true });
      return true;
    };
    try {
      // `prune` can remove the folder before the file is in it, and then its parent.
      if (!(await ifPresent(start())) && !(await ifPresent(start()))) await start();
      await name(temporary, file);
    } finally {
      await ifPresent(fs.unlink(temporary));
    }
    await syncFolder(folder);
  }
}

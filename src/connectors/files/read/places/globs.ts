import { readdir } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf } from '../../../../base/errors.ts';
import { ifPresent } from '../../../../storage/disk.ts';

/** `Export (1)` is a name. `(a|b)` and `@(a)` stay patterns. */
export function withPlainParentheses(pattern: string): string {
  return pattern.replace(/(?<![?*+@!\\])\(([^()|\\]*)\)/g, '\\($1\\)');
}

/** The local files that match, in the order of their names, and each only once. */
export async function globFiles(pattern: string, folder?: string): Promise<string[]> {
  const { glob } = await import('tinyglobby');
  const failures: Error[] = [];
  // The library takes a folder that it cannot read for an empty one.
  const noting = (
    name: string,
    options: { withFileTypes: true },
    done: (error: Error | null, entries: unknown) => void,
  ): void =>
    readdir(name, options, (error, entries) => {
      if (error && !['ENOENT', 'ENOTDIR'].includes(codeOf(error)!)) failures.push(error);
      done(error, entries);
    });
  const names = await glob(withPlainParentheses(pattern), {
    cwd: folder,
    absolute: path.isAbsolute(pattern),
    expandDirectories: false,
    fs: { readdir: noting as unknown as typeof readdir },
  });
  if (failures[0]) throw failures[0];
  return withoutAliases(names.map((name) => (folder === undefined ? name : path.join(folder, name))).sort());
}

/** Leaves out a link such as `current.jsonl` if the file that it leads to is listed too. */
async function withoutAliases(names: readonly string[]): Promise<string[]> {
  const listed = new Set(names.map((name) => path.resolve(name)));
  const areAliases = await Promise.all(
    names.map(async (name) => {
      if (!(await ifPresent(fs.lstat(name)))?.isSymbolicLink()) return false;
      return listed.has(path.resolve(path.dirname(name), (await ifPresent(fs.readlink(name))) ?? ''));
    }),
  );
  return names.filter((_, index) => !areAliases[index]);
}

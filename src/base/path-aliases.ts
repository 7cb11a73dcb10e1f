import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from './errors.ts';

/** What `paths` and `baseUrl` say in the tsconfig.json nearest to a file, with those that it extends. */
export interface PathAliases {
  readonly tsconfig: string;
  /** Why tsconfig.json cannot be read. That alone stops no job, since its base is often a development dependency. */
  readonly problem?: string;
  /** The paths to try for an import, in order, before any package. */
  targetsOf(specifier: string): string[];
}

export const DECLARATION_FILE = /\.d\.[cm]?ts$/;

/** Undefined if there are none. */
export async function pathAliasesFor(file: string): Promise<PathAliases | undefined> {
  const tsconfig = tsconfigAbove(path.dirname(file));
  if (!tsconfig) return undefined;
  const { createPathsMatcher, parseTsconfig } = await import('get-tsconfig');
  try {
    const targetsOf = createPathsMatcher({ path: tsconfig, config: parseTsconfig(tsconfig) });
    return targetsOf ? { tsconfig, targetsOf } : undefined;
  } catch (error) {
    return { tsconfig, problem: messageOf(error), targetsOf: () => [] };
  }
}

function tsconfigAbove(folder: string): string | undefined {
  const file = path.join(folder, 'tsconfig.json');
  if (fs.existsSync(file)) return file;
  return path.dirname(folder) === folder ? undefined : tsconfigAbove(path.dirname(folder));
}

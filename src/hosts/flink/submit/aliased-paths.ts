import { isBuiltin } from 'node:module';
import path from 'node:path';
import type { Plugin } from 'rolldown';
import { DECLARATION_FILE, type PathAliases } from '../../../base/path-aliases.ts';

/** Follows the `paths` of the bundled modules' tsconfig.json as `tailrace run` does: in every file, and before any package. */
export function aliasedPaths(all: readonly PathAliases[]): Plugin {
  const deepestFirst = all.toSorted((a, b) => b.tsconfig.length - a.tsconfig.length);
  return {
    name: 'aliased-paths',
    async resolveId(source, importer, { kind }) {
      if (!importer || !path.isAbsolute(importer) || isBuiltin(source) || /^tailrace(\/|$)/.test(source))
        return null;
      const own = deepestFirst.find(({ tsconfig }) => importer.startsWith(path.dirname(tsconfig) + path.sep));
      for (const target of (own ?? all[0])?.targetsOf(source) ?? []) {
        // An installed package travels whole, under its name.
        if (DECLARATION_FILE.test(target) || target.split(path.sep).includes('node_modules')) continue;
        const found = await this.resolve(target, importer, { kind });
        if (found) return found;
      }
      return null;
    },
  };
}

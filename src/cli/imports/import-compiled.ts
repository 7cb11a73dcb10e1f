import fs from 'node:fs';
import { isBuiltin } from 'node:module';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { createJiti, type Jiti } from 'jiti';
import { DECLARATION_FILE, type PathAliases, pathAliasesFor } from '../../base/path-aliases.ts';
import { ownEntryPoints } from './entry-points.ts';
import { type BadImport, ImportCheck, ImportError, type Modules } from './import-check.ts';
import { importNotesPlugin, listenToImports } from './import-notes.ts';

/** Loads a module through the compiler, with the paths of its tsconfig.json, and refuses a misspelt import. */
export async function importCompiled(file: string): Promise<unknown> {
  process.setSourceMapsEnabled(true);
  const [entryPoints, aliases] = await Promise.all([ownEntryPoints(), pathAliasesFor(file)]);
  const hasPaths = aliases !== undefined && aliases.problem === undefined;
  const jiti = createJiti(file, {
    sourceMaps: true,
    tsconfigPaths: hasPaths && aliases.tsconfig,
    virtualModules: hasPaths ? withDeclaredPackages(entryPoints, aliases, file) : entryPoints,
    transformOptions: { babel: { plugins: [importNotesPlugin] } },
  });
  const check = new ImportCheck(modulesOf(jiti, entryPoints));
  listenToImports(check);
  const [loading] = await Promise.allSettled([jiti.import(file)]);
  listenToImports(undefined);
  const bad = (loading.status === 'rejected' && check.missingModule(loading.reason)) || check.missingName();
  if (bad) throw await refusalOf(bad, entryPoints, aliases);
  if (loading.status === 'rejected') throw loading.reason;
  return loading.value;
}

/** `paths` may lead from a package's name to declarations of it. Those have no code, so the package itself is meant. */
function withDeclaredPackages(
  modules: Record<string, object>,
  aliases: PathAliases,
  file: string,
): typeof modules {
  const isDeclared = (specifier: string): boolean =>
    aliases.targetsOf(specifier).some((target) => DECLARATION_FILE.test(target) && fs.existsSync(target));
  return new Proxy(modules, {
    has: (_, specifier: string) => specifier in modules || isDeclared(specifier),
    get: (_, specifier: string) => modules[specifier] ?? (createJiti(file)(specifier) as object),
  });
}

function modulesOf(jiti: Jiti, entryPoints: object): Modules {
  return {
    resolve(specifier, file) {
      if (specifier in entryPoints || isBuiltin(specifier)) return specifier;
      if (specifier.startsWith('node:')) return undefined;
      const url = jiti.esmResolve(specifier, { parentURL: pathToFileURL(file).href, try: true });
      return url?.startsWith('file:') ? fileURLToPath(url) : url;
    },
    hasLoaded: (file) => jiti.cache[file]?.loaded === true,
  };
}

async function refusalOf(
  bad: BadImport,
  entryPoints: Record<string, object>,
  aliases: PathAliases | undefined,
): Promise<ImportError> {
  const { adviceOn } = await import('./import-advice.ts');
  const advice = adviceOn(bad, { entryPoints, aliased: (specifier) => aliases?.targetsOf(specifier) ?? [] });
  const unread = bad.kind === 'module' && aliases?.problem;
  const more = unread
    ? `\nThe paths of ${aliases.tsconfig} do not apply, as it cannot be read: ${unread}`
    : '';
  return new ImportError(`${path.relative('.', bad.file)}:${bad.line}`, advice + more);
}

import fs from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { createJiti } from 'jiti';
import { ownFile } from '../../base/own-files.ts';
import { DECLARATION_FILE, type PathAliases, pathAliasesFor } from '../../base/path-aliases.ts';
import { ImportCheck, type Modules } from './import-check.ts';
import { importNotesPlugin, listenToImports } from './import-notes.ts';

/** The package's subpaths, with their built files. */
const SUBPATHS = {
  mysql: 'mysql.js',
  paimon: 'paimon.js',
  iceberg: 'iceberg.js',
  kafka: 'kafka.js',
  query: 'query.js',
  testing: 'testing/index.js',
};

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
  const check = new ImportCheck(jiti, entryPoints);
  listenToImports(check);
  const [loading] = await Promise.allSettled([jiti.import(file)]);
  listenToImports(undefined);
  const bad = (loading.status === 'rejected' && check.missingModule(loading.reason)) || check.missingName();
  if (bad) throw (await import('./import-advice.ts')).importError(bad, entryPoints, aliases);
  if (loading.status === 'rejected') throw loading.reason;
  return loading.value;
}

/** The entry points of this very copy of the package, which a compiled job gets wherever its file lies. */
async function ownEntryPoints(): Promise<Modules> {
  const entryPoints = { tailrace: await import('../../index.ts') };
  for (const [name, file] of Object.entries(SUBPATHS)) {
    // These are getters, so that a job loads only the connectors that it imports.
    const get = (): unknown => createRequire(import.meta.url)(fileURLToPath(ownFile(file)));
    Object.defineProperty(entryPoints, `tailrace/${name}`, { get, enumerable: true });
  }
  return entryPoints;
}

/** `paths` may lead from a package's name to declarations of it. Those have no code, so the package itself is meant. */
function withDeclaredPackages(modules: Modules, aliases: PathAliases, file: string): Modules {
  const isDeclared = (specifier: string): boolean =>
    aliases.targetsOf(specifier).some((target) => DECLARATION_FILE.test(target) && fs.existsSync(target));
  return new Proxy(modules, {
    has: (_, specifier: string) => specifier in modules || isDeclared(specifier),
    get: (_, specifier: string) => modules[specifier] ?? (createJiti(file)(specifier) as object),
  });
}

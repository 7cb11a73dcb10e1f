import fs from 'node:fs';
import { builtinModules } from 'node:module';
import path from 'node:path';
import { isNear, nearest } from '../../base/nearest.ts';
import { findPackage } from '../../hosts/flink/submit/packages.ts';
import type { BadImport } from './import-check.ts';

export interface Surroundings {
  /** Tailrace's entry points, with the names that each exports. */
  readonly entryPoints: Readonly<Record<string, object>>;
  /** The paths that tsconfig.json gives for a specifier. */
  readonly aliased: (specifier: string) => readonly string[];
}

/** What is wrong with an import, and what was likely meant. */
export function adviceOn(bad: BadImport, surroundings: Surroundings): string {
  const { specifier } = bad;
  if (bad.kind === 'module') return `Cannot find "${specifier}". ${moduleAdvice(bad, surroundings)}`;
  if (bad.name === 'default') return `"${specifier}" has no default export. Import its names in braces.`;
  const { entryPoints } = surroundings;
  const others = specifier in entryPoints ? Object.keys(entryPoints) : [];
  const home = others.find((entry) => bad.name in entryPoints[entry]!);
  const advice = home ? `Import it from "${home}".` : question(likely(bad.name, bad.exported));
  return `"${specifier}" does not export ${bad.name}. ${advice ?? 'Check the name.'}`;
}

function moduleAdvice({ specifier, file }: BadImport, { entryPoints, aliased }: Surroundings): string {
  const folder = path.dirname(file);
  if (specifier.startsWith('.') || path.isAbsolute(specifier))
    return question(likelyPath(specifier, path.resolve(folder, specifier))) ?? 'Check the path.';
  const own = Object.keys(entryPoints);
  const name = /^(@[^/]*\/)?[^/]*/.exec(specifier)![0];
  if (name === 'tailrace') return question(likely(specifier, own)) ?? `There are ${own.join(', ')}.`;
  const byAlias = aliased(specifier).map((target) => likelyPath(specifier, target));
  const installed = findPackage(name, folder);
  if (installed) {
    const byFile = likelyPath(specifier, path.join(installed, specifier.slice(name.length)));
    const meant = likely(specifier, subpathsOf(name, installed)) ?? byFile;
    return question(meant) ?? `Check what the package ${name} exports.`;
  }
  const known = ['tailrace', ...packagesAbove(folder), ...builtinModules.flatMap((it) => [it, `node:${it}`])];
  const meant = byAlias.find(Boolean) ?? likely(name, known)?.concat(specifier.slice(name.length));
  const isPackageName = /^(@[\w.-]+\/)?[\w.-]+$/.test(name);
  const install = isPackageName ? `Install it with: npm install ${name}` : 'Check the name.';
  return question(meant) ?? install;
}

function question(meant: string | undefined): string | undefined {
  return meant && `Did you mean "${meant}"?`;
}

function likely(word: string, candidates: readonly string[]): string | undefined {
  const best = nearest(word, candidates);
  return best !== undefined && best !== word && isNear(word, best) ? best : undefined;
}

/** Returns `specifier` with the first missing part of its `target` replaced by a similar name that exists. */
function likelyPath(specifier: string, target: string): string | undefined {
  let missing = target;
  while (!fs.existsSync(path.dirname(missing))) missing = path.dirname(missing);
  const [typed, names] = [path.parse(missing), namesIn(path.dirname(missing))];
  const stems = names.map((name) => path.parse(name).name);
  const stem = stems.includes(typed.name) ? typed.name : likely(typed.name, stems);
  const at = specifier.lastIndexOf(typed.base);
  if (stem === undefined || at < 0) return undefined;
  const meant = typed.ext ? names[stems.indexOf(stem)]! : stem;
  if (meant === typed.base) return undefined;
  return specifier.slice(0, at) + meant + specifier.slice(at + typed.base.length);
}

function subpathsOf(name: string, folder: string): string[] {
  const manifest = fs.readFileSync(path.join(folder, 'package.json'), 'utf8');
  const subpaths = Object.keys((JSON.parse(manifest) as { exports?: object }).exports ?? {});
  return subpaths.filter((it) => it.startsWith('./')).map((it) => name + it.slice(1));
}

function packagesAbove(folder: string): string[] {
  const root = path.join(folder, 'node_modules');
  const here = namesIn(root).flatMap((name) =>
    name.startsWith('@') ? namesIn(path.join(root, name)).map((inner) => `${name}/${inner}`) : [name],
  );
  return path.dirname(folder) === folder ? here : [...here, ...packagesAbove(path.dirname(folder))];
}

function namesIn(folder: string): string[] {
  try {
    return fs.readdirSync(folder).filter((name) => !name.startsWith('.'));
  } catch {
    // A folder that cannot be listed gives no suggestions.
    return [];
  }
}

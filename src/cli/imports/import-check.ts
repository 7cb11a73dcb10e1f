import path from 'node:path';
import { codeOf, messageOf, TailraceError } from '../../base/errors.ts';
import type { ImportListener, ImportNote, NameNote } from './import-notes.ts';

/** An import of a module or a name that does not exist. */
export type BadImport = { readonly file: string; readonly line: number; readonly specifier: string } & (
  | { readonly kind: 'module' }
  | { readonly kind: 'name'; readonly name: string; readonly exported: readonly string[] }
);

export class ImportError extends TailraceError {
  /** `place` is the file and the line of the import. */
  constructor(
    readonly place: string,
    message: string,
  ) {
    super('config', message);
  }
}

export interface Modules {
  /** The file that `specifier` means in `file`, or the specifier itself for a built-in or Tailrace. */
  resolve(specifier: string, file: string): string | undefined;
  hasLoaded(file: string): boolean;
}

/** Whether Node or jiti has found no file for an import. */
export function isNotFound(error: unknown): boolean {
  return /MODULE_NOT_FOUND|UNKNOWN_BUILTIN|PATH_NOT_EXPORTED|IMPORT_NOT_DEFINED|DIR_IMPORT/.test(
    codeOf(error) ?? '',
  );
}

/** Collects the imports of each file, and checks them after loading, since modules in a cycle get their exports late. */
export class ImportCheck implements ImportListener {
  readonly #imports = new Map<string, readonly ImportNote[]>();
  readonly #names: (NameNote & { file: string; specifier: string; module: object })[] = [];

  constructor(private readonly modules: Modules) {}

  willImport(file: string, imports: readonly ImportNote[]): void {
    this.#imports.set(file, imports);
  }

  hasImported(file: string, specifier: string, module: object, names: readonly NameNote[]): void {
    // A package may ask for a name to learn which version of another it has.
    if (file.includes('/node_modules/')) return;
    for (const note of names) this.#names.push({ ...note, file, specifier, module });
  }

  /** The import that has made loading fail with `error`. */
  missingModule(error: unknown): BadImport | undefined {
    if (!isNotFound(error)) return undefined;
    for (const [file, imports] of [...this.#imports].reverse()) {
      for (const { specifier, line, isCall } of imports) {
        if (isCall && !messageOf(error).includes(path.posix.basename(specifier))) continue;
        if (!this.modules.resolve(specifier, file)) return { kind: 'module', file, line, specifier };
      }
    }
    return undefined;
  }

  missingName(): BadImport | undefined {
    for (const { file, line, specifier, module, name } of this.#names) {
      if (has(module, name, specifier)) continue;
      const target = this.modules.resolve(specifier, file) ?? '';
      // Another error has interrupted the loading of that module.
      if (this.#imports.has(target) && !this.modules.hasLoaded(target)) continue;
      const exported = [module, defaultOf(module)].flatMap((it) => Object.keys(it));
      return { kind: 'name', file, line, specifier, name, exported };
    }
    return undefined;
  }
}

/** A CommonJS module is its own default export, and has the names of that. */
function has(module: object, name: string, specifier: string): boolean {
  if (name in module) return true;
  if (name !== 'default') return Reflect.get(module, name) !== undefined || name in defaultOf(module);
  const isEsModule = '__esModule' in module || Reflect.get(module, Symbol.toStringTag) === 'Module';
  return !isEsModule || !specifier.startsWith('.');
}

function defaultOf(module: object): object {
  return Object(Reflect.get(module, 'default')) as object;
}

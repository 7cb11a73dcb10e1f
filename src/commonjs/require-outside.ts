import { mainGlobals } from './realms.ts';

/** Loads a dependency with Node's own `require`, where Jest's would fail. */
export function requireOutside(name: string): unknown {
  return mainGlobals.process.getBuiltinModule('node:module').createRequire(import.meta.url)(name) as unknown;
}

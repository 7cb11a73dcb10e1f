import path from 'node:path';
import type { BlockSchema } from '../replication/contracts/connector.ts';
import { optional, required, someText, texts } from '../replication/contracts/yaml-keys.ts';
import type { FunctionDeclaration } from '../replication/run/pipeline.ts';
import { block } from './nested-blocks.ts';
import type { YamlSection } from './yaml-section.ts';

const OPTIONS = { keys: { '*': required(texts, 'An option of the function.') } };
const REWRITE = 'functions do not run here. Write it in TypeScript, and give its file as module.';

export const FUNCTION = {
  keys: {
    name: required(someText, 'Its name in expressions.'),
    module: required(someText, 'A TypeScript or JavaScript file.'),
    export: optional(someText, 'The export to use, if that has another name.'),
    options: optional(block(OPTIONS), 'Given to its open().'),
  },
  verdicts: [
    { keys: ['classpath'], remedy: `Java ${REWRITE}` },
    { keys: ['python-code', 'python-executable', 'python-files'], remedy: `Python ${REWRITE}` },
  ],
} satisfies BlockSchema;

export function readFunctions(entries: readonly YamlSection[]): FunctionDeclaration[] {
  const names = new Set<string>();
  return entries.map((entry) => {
    const { name, module, export: exportName = name } = entry.read(FUNCTION);
    const options = Object.fromEntries(entry.section('options').read(OPTIONS)['*']);
    if (names.has(name.toUpperCase()))
      throw entry.error('name', `The function ${name} is declared twice. Remove one.`);
    names.add(name.toUpperCase());
    const file = path.resolve(entry.folder, module);
    return { where: entry.placeOf(), name, module: file, exportName, options: () => options };
  });
}

import path from 'node:path';
import { FUNCTION_VERDICTS } from './flink-keys.ts';
import { anyText, someText } from './values.ts';
import type { YamlSection } from './yaml-section.ts';
import type { FunctionDeclaration } from '../replication/run/pipeline.ts';

/** Paths are relative to `folder`. */
export function readFunctions(pipeline: YamlSection, folder: string): FunctionDeclaration[] {
  const names = new Set<string>();
  return pipeline.sections('user-defined-function').map((entry) => {
    const name = entry.required('name', someText);
    const module = entry.optional('module', someText);
    const exportName = entry.optional('export', someText) ?? name;
    const block = entry.section('options');
    const options = Object.fromEntries(block.keysUnder('').map((key) => [key, block.required(key, anyText)]));
    entry.settleOthers(FUNCTION_VERDICTS);
    if (names.has(name.toUpperCase()))
      throw entry.error('name', `The function ${name} is declared twice. Remove one.`);
    names.add(name.toUpperCase());
    const file = path.resolve(folder, module ?? entry.required('module', someText));
    return { where: entry.placeOf(), name, module: file, exportName, options: () => options };
  });
}

import fs from 'node:fs';
import path from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';
import { ENTRY_POINTS } from './entry-points.ts';

const readJson = (file: string) => JSON.parse(fs.readFileSync(path.join(ROOT, file), 'utf8'));

const matchesReport = (lines: string[], name: string) =>
  expect
    .soft(`${lines.join('\n')}\n`, 'If this change is meant, run: npm run api')
    .toMatchFileSnapshot(path.join(ROOT, 'api', name));

test('each entry point has the types of its report', async () => {
  const folder = tempFolder();
  const compilerOptions = { module: 'nodenext', lib: ['es2023'], types: ['node'], skipLibCheck: true };
  const configs = ENTRY_POINTS.map(({ name, file }) =>
    ExtractorConfig.prepare({
      configObject: {
        projectFolder: ROOT,
        mainEntryPointFilePath: file,
        compiler: { overrideTsconfig: { compilerOptions, files: ENTRY_POINTS.map(({ file }) => file) } },
        apiReport: {
          enabled: true,
          reportFileName: name,
          reportFolder: folder,
          reportTempFolder: folder,
          includeForgottenExports: true,
        },
        newlineKind: 'lf',
      },
      configObjectFullPath: undefined,
      packageJsonFullPath: path.join(ROOT, 'package.json'),
    }),
  );
  const compilerState = CompilerState.create(configs[0]);
  for (const [index, config] of configs.entries()) {
    Extractor.invoke(config, { compilerState, messageCallback: (message) => void (message.handled = true) });
    const report = fs.readFileSync(path.join(folder, `${ENTRY_POINTS[index].name}.api.md`), 'utf8');
    // Without comments, so that better wording is no change of the API.
    const declarations = /```ts\n(.*)```/s.exec(report)![1].replace(/^ *(\/\/.*|\/\*\*.*\*\/)\n/gm, '');
    await matchesReport([declarations.trim()], `${ENTRY_POINTS[index].name}.txt`);
  }
});

test('the commands have the arguments and flags of their report', async () => {
  const help = async (...command: string[]) => (await runCli([...command, '--help'])).stdout;
  /** The terms of one list in a help text, with their choices and without their descriptions. */
  const listed = (text: string, heading: string) =>
    (text.split(`\n${heading}:\n`)[1]?.split('\n\n')[0] ?? '').split(/\n(?= {2}\S)/).map((item) => {
      const choices = /\(choices: ("[^"]*"(?:, "[^"]*")*)/.exec(item.replace(/\s+/g, ' '))?.[1];
      return item.trim().split(/\s{2,}/)[0] + (choices ? `: ${choices}` : '');
    });
  const overview = await help();
  const commands = listed(overview, 'Commands').map((usage) => usage.split(' ')[0]);
  const texts = await Promise.all(commands.filter((name) => name !== 'help').map((name) => help(name)));
  await matchesReport(
    [overview, ...texts].flatMap((text) => [
      /^Usage: (.*)/m.exec(text)![1],
      ...listed(text, 'Options').map((flag) => `  ${flag}`),
    ]),
    'commands.txt',
  );
});

// test/pipeline/flink-cdc-keys.test.ts holds the schema to the keys that are read.
test('a pipeline has the keys of its report', async () => {
  type Schema = { properties?: Record<string, Schema>; patternProperties?: Record<string, Schema> } & {
    items?: Schema;
    anyOf?: Schema[];
    enum?: unknown[];
    required?: string[];
  };
  const keysOf = (
    { items, anyOf = [], properties, patternProperties, required = [] }: Schema,
    indent: string,
  ): string[] =>
    items
      ? keysOf(items, indent)
      : !properties
        ? anyOf.flatMap((connector) => keysOf(connector, indent))
        : Object.entries({ ...properties, ...patternProperties }).flatMap(([key, schema]) => [
            `${indent}${key}${required.includes(key) ? ' (required)' : ''}${schema.enum ? `: ${schema.enum.join(', ')}` : ''}`,
            ...keysOf(schema, `${indent}  `),
          ]);
  await matchesReport(keysOf(readJson('pipeline.schema.json'), ''), 'pipeline-keys.txt');
});

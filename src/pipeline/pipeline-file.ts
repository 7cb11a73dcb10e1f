import { isUtf8 } from 'node:buffer';
import fs from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf, TailraceError } from '../base/errors.ts';
import { parseInteger } from '../base/units.ts';
import { type Behavior, BEHAVIORS, parseChangeKinds, SchemaPolicy } from '../cdc/schema-policy.ts';
import type { MySqlOptions } from '../connectors/mysql/options.ts';
import { parsePartitionKeys } from '../connectors/paimon/partition-key.ts';
import type { PaimonSinkOptions } from '../connectors/paimon/sink.ts';
import { isOnS3, openStore } from '../storage/open-store.ts';
import { readS3Options, s3Remedy } from './s3-options.ts';
import { MAX_LANES } from '../runtime/plan.ts';
import { readSourceOptions } from './source-options.ts';
import { anyText, oneOf, someText, YamlSection } from './yaml-section.ts';

export interface PipelineFile {
  readonly path: string;
  readonly text: string;
}

export interface Pipeline {
  /** A function, so that printing a pipeline does not show the passwords in its text. */
  file(): PipelineFile;
  readonly name: string;
  readonly parallelism: number | undefined;
  readonly source: MySqlOptions;
  readonly sink: PaimonSinkOptions;
}

const MAX_FILE_BYTES = 2 ** 20;
const TABLE_PROPERTY = 'table.properties.';
const REMEDIES: Record<string, string> = {
  route: 'Each table keeps its MySQL name; remove the block.',
  transform: 'Tables are copied whole; remove the block.',
};
const remedyFor = (key: string): string | undefined =>
  Object.hasOwn(REMEDIES, key) ? REMEDIES[key] : s3Remedy(key);

/** Reads a pipeline in Flink CDC's YAML. Paths in it are relative to the file. */
export async function readPipeline(file: string): Promise<Pipeline> {
  return parsePipeline({ path: file, text: await readText(file) });
}

export function parsePipeline(file: PipelineFile): Pipeline {
  const root = YamlSection.parse(file.text, file.path);
  const [source, sink, pipeline] = ['source', 'sink', 'pipeline'].map((name) => root.section(name));
  root.refuseOthers(remedyFor);
  const folder = path.dirname(path.resolve(file.path));
  const { name = path.parse(file.path).name, behavior, parallelism } = readSettings(pipeline!);
  return {
    file: () => file,
    name,
    parallelism,
    source: readSourceOptions(source!, folder),
    sink: readSinkOptions(sink!, folder, behavior),
  };
}

async function readText(file: string): Promise<string> {
  const refuse = (why: string): TailraceError => new TailraceError('config', `Cannot read ${file}: ${why}`);
  const bytes = await fs
    .stat(file)
    .then(({ size }) => (size > MAX_FILE_BYTES ? undefined : fs.readFile(file)))
    .catch((error: unknown) => Promise.reject(refuse(`${messageOf(error)}. Check the path.`)));
  if (!bytes) throw refuse('it is over the limit of 1 MB. Is it a pipeline file?');
  if (!isUtf8(bytes) || bytes.includes(0)) throw refuse('it is not UTF-8. Save it as UTF-8.');
  return bytes.toString();
}

function readSinkOptions(
  sink: YamlSection,
  folder: string,
  behavior: Behavior | undefined,
): PaimonSinkOptions {
  sink.required('type', oneOf('paimon'));
  sink.optional('name', anyText);
  sink.optional('catalog.properties.metastore', oneOf('filesystem'));
  const options = {
    warehouse: sink.required('catalog.properties.warehouse', (text, name) => {
      if (/^file:/i.test(text)) return fileURLToPath(text);
      const isAddress = isOnS3(text) || /^[a-z][a-z\d+.-]+:\/\//i.test(text);
      return isAddress ? openStore(text).locate() : path.resolve(folder, someText(text, name));
    }),
    s3: readS3Options(sink),
    partitionKeys: sink.optional('partition.key', parsePartitionKeys),
    commitUserPrefix: sink.optional('commit.user-prefix', someText),
    schemaPolicy: new SchemaPolicy(
      behavior,
      sink.list('include.schema.changes', parseChangeKinds)?.flat(),
      sink.list('exclude.schema.changes', parseChangeKinds)?.flat(),
    ),
    tableProperties: new Map(
      sink.keysUnder(TABLE_PROPERTY).map((key) => [key, sink.required(TABLE_PROPERTY + key, anyText)]),
    ),
  };
  sink.refuseOthers(remedyFor);
  return options;
}

function readSettings(pipeline: YamlSection): { name?: string; behavior?: Behavior; parallelism?: number } {
  const name = pipeline.optional('name', someText);
  const parallelism = pipeline.optional('parallelism', (text, key) => parseInteger(text, key, 1, MAX_LANES));
  const behavior = pipeline.optional('schema.change.behavior', oneOf(...BEHAVIORS));
  pipeline.refuseOthers();
  return { name, behavior, parallelism };
}

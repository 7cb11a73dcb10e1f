import { isUtf8 } from 'node:buffer';
import fs from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf, TailraceError, unsupported } from '../../base/errors.ts';
import { parseInteger } from '../../base/units.ts';
import type { Rules } from '../../cdc/routing/rules.ts';
import { type Behavior, BEHAVIORS, parseChangeKinds, SchemaPolicy } from '../../cdc/schema-policy.ts';
import type { MySqlOptions } from '../../connectors/mysql/options.ts';
import { parsePartitionKeys } from '../../connectors/paimon/partition-key.ts';
import type { PaimonSinkOptions } from '../../connectors/paimon/sink.ts';
import { MAX_LANES } from '../../runtime/plan.ts';
import { isOnS3, openStore } from '../../storage/open-store.ts';
import { type FunctionDeclaration, readFunctions } from '../functions.ts';
import { HIVE_REMEDY, PIPELINE_VERDICTS, SINK_VERDICTS } from './flink-keys.ts';
import { readRules } from './rule-options.ts';
import { readS3Options, S3_VERDICT } from './s3-options.ts';
import { readSourceOptions } from './source-options.ts';
import { anyText, boolean, oneOf, someText, YamlSection } from './yaml-section.ts';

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
  readonly rules: Rules;
  /** `withFunctions` loads them. */
  readonly functions: readonly FunctionDeclaration[];
  readonly sink: PaimonSinkOptions;
  /** It ends once it has caught up. */
  readonly isBounded: boolean;
  /** Of keys that have no effect, or not quite Flink CDC's. */
  readonly notices: readonly string[];
}

const MAX_FILE_BYTES = 2 ** 20;
const TABLE_PROPERTY = 'table.properties.';

/** Reads a pipeline in Flink CDC's YAML. Paths in it are relative to the file. */
export async function readPipeline(file: string): Promise<Pipeline> {
  return parsePipeline({ path: file, text: await readText(file) });
}

export function parsePipeline(file: PipelineFile): Pipeline {
  const root = YamlSection.parse(file.text, file.path);
  const [source, sink, pipeline] = [root.section('source'), root.section('sink'), root.section('pipeline')];
  const folder = path.dirname(path.resolve(file.path));
  const rules = readRules(root, source, pipeline);
  root.allowAnchors();
  root.settleOthers();
  const name = pipeline.optional('name', someText) ?? path.parse(file.path).name;
  const parallelism = pipeline.optional('parallelism', (text, key) => parseInteger(text, key, 1, MAX_LANES));
  const isBatch = pipeline.optional('execution.runtime-mode', oneOf('STREAMING', 'BATCH')) === 'BATCH';
  const behavior = readBehavior(source, pipeline);
  const functions = readFunctions(pipeline, folder);
  pipeline.settleOthers(PIPELINE_VERDICTS);
  const mysql = readSourceOptions(source, folder);
  return {
    file: () => file,
    name,
    parallelism,
    source: mysql,
    rules,
    functions,
    sink: readSinkOptions(sink, folder, behavior),
    isBounded: isBatch || mysql.startup?.mode === 'snapshot',
    notices: root.notices,
  };
}

async function readText(file: string): Promise<string> {
  const refuse = (why: string): TailraceError => new TailraceError('config', `Cannot read ${file}: ${why}`);
  const bytes = await fs
    .stat(file)
    .then(({ size }) => (size > MAX_FILE_BYTES ? undefined : fs.readFile(file)))
    .catch((error: unknown) => Promise.reject(refuse(`${messageOf(error)}. Check the path.`)));
  if (!bytes) throw refuse('it is over the limit of 1 MB. Is it a pipeline file?');
  if (bytes.length === 0) throw refuse('it is empty. Give it a source and a sink.');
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
  sink.optional('catalog.properties.metastore', (text, name) => {
    if (text.toLowerCase() === 'hive') throw unsupported('The Hive metastore', HIVE_REMEDY);
    return oneOf('filesystem')(text, name);
  });
  const options = {
    warehouse: sink.required('catalog.properties.warehouse', (text, name) => {
      if (/^file:/i.test(text)) return fileURLToPath(text);
      const isAddress = isOnS3(text) || /^[a-z][a-z\d+.-]+:\/\//i.test(text);
      return isAddress ? openStore(text).locate() : path.resolve(folder, someText(text, name));
    }),
    s3: readS3Options(sink),
    partitionKeys: sink.optional('partition.key', parsePartitionKeys),
    commitUserPrefix: sink.optional('commit.user-prefix', someText) ?? sink.optional('commit.user', someText),
    schemaPolicy: new SchemaPolicy(
      behavior,
      sink.list('include.schema.changes', parseChangeKinds)?.flat(),
      sink.list('exclude.schema.changes', parseChangeKinds)?.flat(),
    ),
    tableProperties: new Map(
      sink.keysUnder(TABLE_PROPERTY).map((key) => [key, sink.required(TABLE_PROPERTY + key, anyText)]),
    ),
  };
  sink.settleOthers([S3_VERDICT, ...SINK_VERDICTS]);
  return options;
}

function readBehavior(source: YamlSection, pipeline: YamlSection): Behavior | undefined {
  const behavior = pipeline.optional('schema.change.behavior', oneOf(...BEHAVIORS));
  const key = 'schema-change.enabled';
  if (source.optional(key, boolean) !== false) return behavior;
  source.notice(key, `source.${key}: false is taken as schema.change.behavior: ignore.`);
  return 'ignore';
}

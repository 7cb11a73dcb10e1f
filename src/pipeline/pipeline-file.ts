import { isUtf8 } from 'node:buffer';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, TailraceError } from '../base/errors.ts';
import { type Behavior, BEHAVIORS } from '../replication/evolution/schema-policy.ts';
import { MAX_LANES } from '../runtime/plan.ts';
import { PIPELINE_VERDICTS } from './flink-keys.ts';
import { readFunctions } from './function-options.ts';
import { readRules } from './rule-options.ts';
import { readSinkOptions } from './sink-options.ts';
import { readSourceOptions } from './source-options.ts';
import { boolean, integer, oneOf, someText } from './values.ts';
import { YamlSection } from './yaml-section.ts';
import { MySqlSource } from '../connectors/mysql/source.ts';
import { PaimonSink } from '../connectors/paimon/sink.ts';
import type { Pipeline } from '../replication/run/pipeline.ts';

export interface PipelineFile {
  readonly path: string;
  readonly text: string;
}

export interface ParsedPipeline extends Pipeline {
  /** A function, so that printing a pipeline does not show the passwords in its text. */
  file(): PipelineFile;
  /** It ends once it has caught up. */
  readonly isBounded: boolean;
}

const MAX_FILE_BYTES = 2 ** 20;

/** Reads a pipeline in Flink CDC's YAML. Paths in it are relative to the file. */
export async function readPipeline(file: string): Promise<ParsedPipeline> {
  return parsePipeline({ path: file, text: await readText(file) });
}

export function parsePipeline(file: PipelineFile): ParsedPipeline {
  const root = YamlSection.parse(file.text, file.path);
  const [source, sink, pipeline] = [root.section('source'), root.section('sink'), root.section('pipeline')];
  const folder = path.dirname(path.resolve(file.path));
  const rules = readRules(root, source, pipeline);
  root.allowAnchors();
  root.settleOthers();
  const name = pipeline.optional('name', someText) ?? path.parse(file.path).name;
  const parallelism = pipeline.optional('parallelism', integer(1, MAX_LANES));
  const isBatch = pipeline.optional('execution.runtime-mode', oneOf('STREAMING', 'BATCH')) === 'BATCH';
  const behavior = readBehavior(source, pipeline);
  const functions = readFunctions(pipeline, folder);
  pipeline.settleOthers(PIPELINE_VERDICTS);
  const mysql = readSourceOptions(source, folder);
  const { schemaPolicy: policy, ...paimon } = readSinkOptions(sink, folder, behavior);
  return {
    file: () => file,
    name,
    parallelism,
    source: new MySqlSource(mysql),
    rules,
    functions,
    sink: new PaimonSink(paimon),
    policy,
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

function readBehavior(source: YamlSection, pipeline: YamlSection): Behavior | undefined {
  const behavior = pipeline.optional('schema.change.behavior', oneOf(...BEHAVIORS));
  const key = 'schema-change.enabled';
  if (source.optional(key, boolean) !== false) return behavior;
  source.notice(key, `source.${key}: false is taken as schema.change.behavior: ignore.`);
  return 'ignore';
}

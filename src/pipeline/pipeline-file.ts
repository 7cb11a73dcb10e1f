import { isUtf8 } from 'node:buffer';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, refusal, TailraceError } from '../base/errors.ts';
import { SchemaPolicy } from '../replication/evolution/schema-policy.ts';
import type { Pipeline } from '../replication/run/pipeline.ts';
import { CONNECTORS, FILE, PIPELINE, readFunctions, SINK_KEYS, SOURCE_KEYS } from './file-schema.ts';
import { readRoute, readTransform } from './rule-options.ts';
import { YamlDocument } from './yaml-document.ts';
import { YamlSection } from './yaml-section.ts';

export interface PipelineFile {
  readonly path: string;
  readonly text: string;
}

export interface ParsedPipeline extends Pipeline {
  /** This is a function, so that printing a pipeline does not show the passwords in its text. */
  file(): PipelineFile;
  /** Whether the run ends once it has caught up. */
  readonly isBounded: boolean;
}

const MAX_FILE_BYTES = 2 ** 20;
const SCHEMA_CHANGE_OFF = 'source.schema-change.enabled: false is taken as schema.change.behavior: ignore.';

/** Reads a pipeline in Flink CDC's YAML. Paths in it are relative to the file. */
export async function readPipeline(file: string): Promise<ParsedPipeline> {
  return parsePipeline({ path: file, text: await readText(file) });
}

export function parsePipeline(file: PipelineFile): ParsedPipeline {
  const document = new YamlDocument(file.text, file.path);
  const root = new YamlSection(document, '', document.root);
  root.allowAnchors(Object.keys(FILE.keys));
  const { route = [], transform = [] } = root.read(FILE);
  const pipeline = root.section('pipeline').read(PIPELINE);

  const sourceBlock = root.section('source');
  const ofSource = sourceBlock.take(SOURCE_KEYS);
  if (!ofSource['schema-change.enabled']) sourceBlock.notice('schema-change.enabled', SCHEMA_CHANGE_OFF);
  const sourceFactory = CONNECTORS[ofSource.type]!.source!;
  const sourceOptions = sourceBlock.read(sourceFactory);
  const source = sourceFactory.create(sourceOptions, sourceBlock);

  const sinkBlock = root.section('sink');
  const ofSink = sinkBlock.take(SINK_KEYS);
  const sinkFactory = CONNECTORS[ofSink.type]!.sink!;
  const sink = sinkFactory.create(sinkBlock.read(sinkFactory), sinkBlock);

  return {
    file: () => file,
    name: pipeline.name ?? path.parse(file.path).name,
    parallelism: pipeline.parallelism,
    source,
    rules: {
      transforms: transform.map(readTransform),
      routes: route.map(readRoute),
      routeMode: pipeline['route-mode'],
      metadata: ofSource['metadata.list'] ?? [],
      expressions: {
        zone: pipeline['local-time-zone'],
        maxDecimalDigits: pipeline['transform.decimal.precision.mode'] === 'UP_TO_38' ? 38 : 19,
        functions: new Map(),
      },
    },
    functions: readFunctions(pipeline['user-defined-function'] ?? []),
    sink,
    policy: new SchemaPolicy(
      ofSource['schema-change.enabled'] ? pipeline['schema.change.behavior'] : 'ignore',
      ofSink['include.schema.changes']?.flat(),
      ofSink['exclude.schema.changes']?.flat(),
    ),
    isBounded: pipeline['execution.runtime-mode'] === 'BATCH' || !!sourceFactory.isBounded?.(sourceOptions),
    notices: document.notices,
  };
}

async function readText(file: string): Promise<string> {
  const refuse = (why: string): TailraceError => refusal(`Cannot read ${file}: ${why}`);
  const unreadable = (error: unknown): Promise<never> =>
    Promise.reject(refuse(`${messageOf(error)}. Check the path.`));
  const stats = await fs.stat(file).catch(unreadable);
  if (stats.isDirectory()) throw refuse("it is a folder. Give the pipeline's YAML file.");
  if (stats.size > MAX_FILE_BYTES) throw refuse('it is over the limit of 1 MB. Is it a pipeline file?');
  const bytes = await fs.readFile(file).catch(unreadable);
  if (bytes.length === 0) throw refuse('it is empty. Give it a source and a sink.');
  if (!isUtf8(bytes) || bytes.includes(0)) throw refuse('it is not UTF-8. Save it as UTF-8.');
  return bytes.toString();
}

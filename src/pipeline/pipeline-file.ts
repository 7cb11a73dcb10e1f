import { isUtf8 } from 'node:buffer';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, TailraceError } from '../base/errors.ts';
import { type ChangeKind, SchemaPolicy } from '../replication/evolution/schema-policy.ts';
import type { Pipeline } from '../replication/run/pipeline.ts';
import { CONNECTORS, FILE, PIPELINE, SINK_KEYS, SOURCE_KEYS } from './file-schema.ts';
import { readFunctions } from './function-options.ts';
import { readRoute, readTransform } from './rule-options.ts';
import { YamlDocument } from './yaml-document.ts';
import { YamlSection } from './yaml-section.ts';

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
  const document = new YamlDocument(file.text, file.path);
  const root = new YamlSection(document, '', document.root);
  root.allowAnchors(Object.keys(FILE.keys));
  const { route = [], transform = [] } = root.read(FILE);
  const pipeline = root.section('pipeline').read(PIPELINE);
  const source = readSource(root.section('source'));
  const sink = readSink(root.section('sink'));
  const behavior = source.followsSchema ? pipeline['schema.change.behavior'] : 'ignore';
  return {
    file: () => file,
    name: pipeline.name ?? path.parse(file.path).name,
    parallelism: pipeline.parallelism,
    source: source.source,
    rules: {
      transforms: transform.map(readTransform),
      routes: route.map(readRoute),
      routeMode: pipeline['route-mode'],
      hasOpTs: source.hasOpTs,
      expressions: {
        zone: pipeline['local-time-zone'] ?? Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC',
        maxDecimalDigits: pipeline['transform.decimal.precision.mode'] === 'UP_TO_38' ? 38 : 19,
        functions: new Map(),
      },
    },
    functions: readFunctions(pipeline['user-defined-function'] ?? []),
    sink: sink.sink,
    policy: new SchemaPolicy(behavior, sink.include, sink.exclude),
    isBounded: pipeline['execution.runtime-mode'] === 'BATCH' || source.isBounded,
    notices: document.notices,
  };
}

function readSource(block: YamlSection): {
  source: Pipeline['source'];
  isBounded: boolean;
  hasOpTs: boolean;
  followsSchema: boolean;
} {
  const {
    type,
    'metadata.list': metadata = [],
    'schema-change.enabled': followsSchema,
  } = block.take(SOURCE_KEYS);
  if (!followsSchema)
    block.notice(
      'schema-change.enabled',
      'source.schema-change.enabled: false is taken as schema.change.behavior: ignore.',
    );
  const factory = CONNECTORS[type]!.source!;
  const options = block.read(factory);
  return {
    source: factory.create(options, block),
    isBounded: factory.isBounded?.(options) ?? false,
    hasOpTs: metadata.includes('op_ts'),
    followsSchema,
  };
}

function readSink(block: YamlSection): {
  sink: Pipeline['sink'];
  include?: ChangeKind[];
  exclude?: ChangeKind[];
} {
  const common = block.take(SINK_KEYS);
  const factory = CONNECTORS[common.type]!.sink!;
  return {
    sink: factory.create(block.read(factory), block),
    include: common['include.schema.changes']?.flat(),
    exclude: common['exclude.schema.changes']?.flat(),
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

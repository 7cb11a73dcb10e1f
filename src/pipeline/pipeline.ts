import { defineJob, type Job } from '../api/job.ts';
import type { Finding, TableSchema } from '../cdc/schema.ts';
import { checkSource } from '../connectors/mysql/check/check.ts';
import type { MySqlOptions } from '../connectors/mysql/options.ts';
import { mysqlSource } from '../connectors/mysql/source.ts';
import { checkWarehouse } from '../connectors/paimon/check.ts';
import { paimonSink } from '../connectors/paimon/sink.ts';
import { unsupported } from '../base/errors.ts';
import { stateStore } from '../hosts/run-job.ts';
import type { RunOptions } from '../hosts/run-options.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';
import { unusedS3Options } from './check-s3.ts';
import type { Pipeline } from './pipeline-file.ts';
import { watchResyncs } from './requests.ts';
import { SINK_ID, SOURCE_ID } from './saved-state.ts';

/**
 * A pipeline is an ordinary job. The first attempt with a new `startOver`, which is the id of a resync, gives up the
 * position and reads every table again.
 */
export function pipelineJob({ name, source, sink }: Pipeline, state: ObjectStore, startOver?: string): Job {
  if (startOver && 'archive' in source.from)
    throw unsupported('--resync with binlog-archive', 'Only a server can be read again.');
  const options: MySqlOptions = {
    ...source,
    startOver,
    watchRequests: (report, signal) => watchResyncs(state, report, signal),
  };
  return defineJob(name, (job) => job.from(SOURCE_ID, mysqlSource(options)).to(SINK_ID, paimonSink(sink)));
}

/** State on S3 is reached with the sink's S3 options. `state` is what the user gave. */
export function stateOptions(
  { sink }: Pipeline,
  state: string | undefined,
): Pick<RunOptions, 'state' | 's3'> {
  return { state, s3: isOnS3(state ?? '') ? sink.s3 : undefined };
}

export function pipelineState({ name, sink }: Pipeline, state: string | undefined): ObjectStore {
  return stateStore(name, state, sink.s3);
}

export interface PipelineCheck {
  readonly findings: readonly Finding[];
  readonly schemas: readonly TableSchema[];
}

/** A pipeline that has run may be behind DDL, so the tables as they are now say less about it. */
export async function checkPipeline(
  { source, sink }: Pipeline,
  state: ObjectStore,
  hasRun: boolean,
  resync = false,
): Promise<PipelineCheck> {
  const { findings, schemas } = await checkSource(source, { followsOn: hasRun });
  const ofSink = await checkWarehouse(sink, schemas, !hasRun && !resync);
  return { findings: [...findings, ...ofSink, ...unusedS3Options(sink, state)], schemas };
}

import { defineJob, type Job } from '../api/job.ts';
import type { Finding, TableSchema } from '../cdc/schema.ts';
import { checkSource } from '../connectors/mysql/check/check.ts';
import { mysqlSource } from '../connectors/mysql/source.ts';
import { checkWarehouse } from '../connectors/paimon/check.ts';
import { paimonSink } from '../connectors/paimon/sink.ts';
import type { Pipeline } from './pipeline-file.ts';

/** A pipeline is an ordinary job. */
export function pipelineJob({ name, source, sink }: Pipeline): Job {
  return defineJob(name, (job) => job.from('mysql', mysqlSource(source)).to('paimon', paimonSink(sink)));
}

export interface PipelineCheck {
  readonly findings: readonly Finding[];
  readonly schemas: readonly TableSchema[];
}

export async function checkPipeline({ source, sink, notices }: Pipeline): Promise<PipelineCheck> {
  const { findings, schemas } = await checkSource(source);
  return { findings: [...notices, ...findings, ...(await checkWarehouse(sink, schemas))], schemas };
}

import { refusal } from '../base/errors.ts';
import { withFunctions } from '../replication/run/functions.ts';
import { type ParsedPipeline, readPipeline } from '../pipeline/pipeline-file.ts';
import { JOB_FILE, loadModule } from './load-job.ts';

/** A pipeline with the modules of its user-defined functions. */
export async function loadPipeline(file: string): Promise<ParsedPipeline> {
  return withFunctions(await readPipeline(requirePipelineFile(file)), loadModule);
}

export function requirePipelineFile(file: string): string {
  if (!JOB_FILE.test(file)) return file;
  throw refusal(`${file} is a job, and this command is for a pipeline. Give its YAML file.`);
}

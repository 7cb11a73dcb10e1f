import { withFunctions } from '../pipeline/functions.ts';
import { type Pipeline, readPipeline } from '../pipeline/file/pipeline-file.ts';
import { loadModule } from './load-job.ts';

/** A pipeline with the modules of its user-defined functions. */
export async function loadPipeline(file: string): Promise<Pipeline> {
  return withFunctions(await readPipeline(file), loadModule);
}

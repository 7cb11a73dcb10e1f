import fs from 'node:fs';
import path from 'node:path';
import { graphOf } from './api/job.ts';
import { loadJob } from './cli/load-job.ts';
import { type LoadedJob, serveSubtask } from './hosts/flink/child/serve-subtask.ts';
import { BUNDLE_FILE, type Submission, SUBMISSION_FILE } from './hosts/flink/submission.ts';
import { stateStore } from './hosts/run-job.ts';

// What a TaskManager runs for each subtask. flink/Child.java starts it.

const [payload, address, parallelism] = process.argv.slice(2) as [string, string, string];
const submission = JSON.parse(fs.readFileSync(path.join(payload, SUBMISSION_FILE), 'utf8')) as Submission;

Object.assign(process.env, submission.variables);

async function load(): Promise<LoadedJob> {
  if (!submission.pipeline) {
    process.setSourceMapsEnabled(true);
    const graph = graphOf(await loadJob(path.join(payload, BUNDLE_FILE)));
    return { graph, store: stateStore(graph.name, submission.state) };
  }
  const { parsePipeline } = await import('./pipeline/pipeline-file.ts');
  const { pipelineJob, pipelineState } = await import('./pipeline/pipeline.ts');
  const pipeline = parsePipeline(submission.pipeline.file);
  const store = pipelineState(pipeline, submission.state);
  return { graph: graphOf(pipelineJob(pipeline, store, submission.pipeline.startOver)), store };
}

await serveSubtask(submission, { address: Number(address), parallelism: Number(parallelism) }, load);
// The job's code may have left something open.
process.exit();

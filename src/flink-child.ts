import fs from 'node:fs';
import path from 'node:path';
import { graphOf } from './api/job.ts';
import { loadJob, loadModule } from './cli/load-job.ts';
import { type LoadedJob, serveSubtask } from './hosts/flink/child/serve-subtask.ts';
import { BUNDLE_FILE, type Submission, SUBMISSION_FILE } from './hosts/flink/submission.ts';
import { stateStore } from './hosts/plan-run.ts';

// What a TaskManager runs for each subtask. flink/Child.java starts it.

const [payload, address, parallelism] = process.argv.slice(2) as [string, string, string];
const submission = JSON.parse(fs.readFileSync(path.join(payload, SUBMISSION_FILE), 'utf8')) as Submission;

Object.assign(process.env, submission.variables);

async function load(): Promise<LoadedJob> {
  const bundle = path.join(payload, BUNDLE_FILE);
  process.setSourceMapsEnabled(true);
  if (!submission.pipeline) {
    const graph = graphOf(await loadJob(bundle));
    return { graph, store: stateStore(graph.name, submission.state) };
  }
  const { parsePipeline } = await import('./pipeline/pipeline-file.ts');
  const { pipelineJob, pipelineState } = await import('./replication/run/job.ts');
  const { withFunctions } = await import('./replication/run/functions.ts');
  const { file, modules, startOver } = submission.pipeline;
  const pipeline = await withFunctions(parsePipeline(file), async (module) => {
    const bundled = (await loadModule(bundle)) as { modules: object[] };
    return bundled.modules[modules.indexOf(module)]!;
  });
  const store = pipelineState(pipeline, submission.state);
  return { graph: graphOf(pipelineJob(pipeline, store, startOver)), store };
}

await serveSubtask(submission, { address: Number(address), parallelism: Number(parallelism) }, load);
// The job's code may have left something open.
process.exit();

export type { StateEntry } from './inspection.ts';
export { type JobTest, testJob, type TestOptions } from './test-job.ts';

/// <reference types="node" preserve="true" />
export type { StateEntry } from './inspection.ts';
export { checkSink, type SinkContract, type SinkTarget } from './sink-contract.ts';
export { checkSource, type SourceContract } from './source-contract.ts';
export { type FeedOptions, type JobTest, testJob, type TestOptions } from './test-job.ts';

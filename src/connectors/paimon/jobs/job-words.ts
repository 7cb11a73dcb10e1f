import { TailraceError } from '../../../base/errors.ts';

/** The code that jobs share with pipelines advises as if it ran in a pipeline. */
const ADVICE: readonly [ofPipeline: RegExp, ofJob: string][] = [
  [/(?<=un with )--resync(?= and a new state directory)/, 'takeOver: true'],
  [/run its pipeline with --resync/, 'write it again'],
  [/ \(and run with --resync, .*\), or leave the table out/, ''],
  [/the warehouse is another folder/, 'the job names another folder'],
  [/another warehouse/, 'another folder'],
  [/out of the warehouse/, 'away'],
];

/** The same error, with advice that a job can follow. */
export function inJobWords(error: unknown): unknown {
  if (!(error instanceof TailraceError)) return error;
  const message = ADVICE.reduce(
    (text, [ofPipeline, ofJob]) => text.replace(ofPipeline, ofJob),
    error.message,
  );
  return message === error.message ? error : new TailraceError(error.kind, message, { cause: error.cause });
}

export async function withJobWords<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw inJobWords(error);
  }
}

import { defineJob, type DeadLetter, type RunOptions, type Source } from '../../../src/index.ts';
import type { KafkaMessage } from '../../../src/kafka.ts';
import type { PeerMessage } from '../../support/kafka.ts';
import { memorySink, start } from '../../support/engine.ts';

export const [PRODUCE, FETCH, LIST_OFFSETS, METADATA] = [0, 1, 2, 3];

/** Numbers as JSON values, dealt out to the partitions. */
export const numbered = (numbers: number[], partitions = 1): PeerMessage[] =>
  numbers.map((n) => ({ value: String(n), partition: n % partitions }));

export const sortedValues = (messages: KafkaMessage<unknown, unknown>[]) =>
  messages.map(({ value }) => value as number).sort((a, b) => a - b);

/** Starts a job that keeps what a source gives. */
export function reading<T>(source: Source<T>, options: RunOptions = {}, { keepsLetters = false } = {}) {
  const [records, letters] = [memorySink<T>(), memorySink<DeadLetter>()];
  const job = defineJob('read', (job) => {
    const stream = job.from('in', source);
    stream.to('out', records);
    if (keepsLetters) stream.deadLetters.to('letters', letters);
  });
  return { ...start(job, { retries: 0, ...options }), records, letters };
}

export async function readAll<T>(source: Source<T>, state?: string) {
  const { result, records } = reading(source, { state, untilCaughtUp: true });
  await result;
  return records.published();
}

export async function readWithLetters<T>(source: Source<T>) {
  const { result, records, letters } = reading(source, { untilCaughtUp: true }, { keepsLetters: true });
  await result;
  return { records: records.published(), letters: letters.published() };
}

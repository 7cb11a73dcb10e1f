import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { TailraceError } from '../../../../base/errors.ts';
import { show } from '../../../../base/user-code.ts';
import { Bell } from '../../../../base/waiting.ts';
import { readOnce } from '../../../../runtime/contracts/read-once.ts';
import type { Source, SourceContext } from '../../../../runtime/contracts/source.ts';
import type { ReadSettings } from '../options.ts';
import { START } from '../position.ts';
import { RecordReader, type Step } from '../record-reader.ts';
import { Backlog } from '../text/backlog.ts';
import { Content } from '../text/content.ts';

/** Empty until the step has ended. */
interface Outcome {
  step?: Step | 'end';
  failure?: { error: unknown };
}

/** `stream` is called at the first read. */
export function streamSource(stream: () => Readable, name: string, settings: ReadSettings): Source<unknown> {
  const [news, resumed] = [new Bell(), new Bell()];
  let reader: RecordReader | undefined;
  /** A step that waits for bytes outlasts its attempt. */
  let pending: Outcome | undefined;
  let [isStopped, needsBytes, lines] = [false, false, 0];

  async function* chunks(): AsyncGenerator<Buffer, void> {
    needsBytes = true;
    for await (const chunk of bytesOf(stream())) {
      needsBytes = false;
      yield chunk;
      needsBytes = true;
      if (isStopped) news.ring();
      while (isStopped) await resumed.wait();
    }
    needsBytes = false;
  }

  async function nextStep({ maxRecords, log }: SourceContext<unknown>): Promise<Step | 'end'> {
    if (!reader) {
      const backlog = new Backlog(new Content(chunks(), name, true).chunks());
      const input = { name, backlog, from: START, before: Buffer.alloc(0), isWhole: true };
      reader = await RecordReader.open(input, settings, log);
    }
    return (await reader.next(maxRecords)) ?? 'end';
  }

  return readOnce((context) => {
    isStopped = false;
    resumed.ring();
    return {
      async next() {
        if (!pending && isStopped && !reader) return 'end';
        if (!pending) {
          const outcome: Outcome = (pending = {});
          void nextStep(context)
            .then(
              (step) => (outcome.step = step),
              (error: unknown) => (outcome.failure = { error }),
            )
            .then(news.ring);
        }
        while (!pending.step && !pending.failure && !(isStopped && needsBytes)) await news.wait();
        const { step, failure } = pending;
        if (failure) throw failure.error;
        if (!step && !context.signal.aborted)
          context.log.info(`${name} has been read through line ${lines}.`);
        if (!step || step === 'end') return 'end';
        [pending, lines] = [undefined, step.position.lines];
        for (const bad of step.bad) context.reject(bad);
        return { records: step.records, originOf: step.originOf };
      },
      stop() {
        isStopped = true;
        news.ring();
      },
    };
  });
}

/** A read that waits for a pipe would keep the process alive after a stop, so it counts only during an attempt. */
export function stdinSource(settings: ReadSettings): Source<unknown> {
  const source = streamSource(() => process.stdin, 'standard input', settings);
  return {
    ...source,
    async open(context) {
      const reader = await source.open(context);
      // A file has neither method.
      const stdin: Partial<Pick<Socket, 'ref' | 'unref'>> = process.stdin;
      stdin.ref?.();
      return { ...reader, close: () => void stdin.unref?.() };
    },
  };
}

async function* bytesOf(stream: Readable): AsyncGenerator<Buffer, void> {
  if (stream.readableEnded)
    throw new TailraceError('config', 'its stream has already been read to its end. Give a new one.');
  for await (const chunk of stream as AsyncIterable<unknown>) {
    if (typeof chunk === 'string') yield Buffer.from(chunk, stream.readableEncoding ?? 'utf8');
    else if (chunk instanceof Uint8Array) yield Buffer.from(chunk);
    else throw new TailraceError('config', `its stream gave ${show(chunk)}. Give a stream of bytes or text.`);
  }
}

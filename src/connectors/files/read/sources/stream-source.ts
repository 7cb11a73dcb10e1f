import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { TailraceError } from '../../../../base/errors.ts';
import { show } from '../../../../base/user-code.ts';
import { readOnce } from '../../../../runtime/contracts/read-once.ts';
import type { Source } from '../../../../runtime/contracts/source.ts';
import type { ReadSettings } from '../options.ts';
import { START } from '../position.ts';
import { RecordReader } from '../record-reader.ts';
import { Backlog } from '../text/backlog.ts';
import { Content } from '../text/content.ts';

/** `stream` is called at the first read. */
export function streamSource(stream: () => Readable, name: string, settings: ReadSettings): Source<unknown> {
  let reader: RecordReader | undefined;
  return readOnce(async ({ reject, maxRecords, log }) => {
    if (!reader) {
      const backlog = new Backlog(new Content(bytesOf(stream()), name, true).chunks());
      const input = { name, backlog, from: START, before: Buffer.alloc(0), isWhole: true };
      reader = await RecordReader.open(input, settings, log);
    }
    const step = await reader.next(maxRecords);
    if (!step) return 'end';
    for (const bad of step.bad) reject(bad);
    return { records: step.records, originOf: step.originOf };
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

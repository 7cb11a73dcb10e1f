import path from 'node:path';
import { Readable } from 'node:stream';
import { expect } from 'vitest';
import type { ReadOptions } from '../../../src/connectors/files/read/options.ts';
import { type BadRecord, defineJob, files, type Source, type SourceContext } from '../../../src/index.ts';
import type { Schema } from '../../../src/runtime/contracts/validated.ts';
import { contractContext } from '../../../src/testing/contract-support.ts';
import { project, run } from '../../support/engine.ts';

export const utf16be = (text: string) => Buffer.from(text, 'utf16le').swap16();

/** Files, and a job that reads them. Each `read` resumes from the last, and gives only what is new. */
export function inputs(contents: Record<string, string | Uint8Array>) {
  const folder = project(contents, { installed: false });
  const at = (name: string) => path.join(folder, name);
  const read = async (pathOrGlob = at(Object.keys(contents)[0]), options?: ReadOptions) => {
    const batches: (readonly unknown[])[] = [];
    const sink = {
      openWriter: () => ({ write: (records: readonly unknown[]) => void batches.push(records) }),
    };
    await run(
      defineJob('j', (job) => job.from('in', files.read(pathOrGlob, options)).to('out', sink)),
      { state: at('state'), untilCaughtUp: true },
    );
    return batches.flat();
  };
  return { at, read };
}

export async function openReader<T>(source: Source<T>, context: Partial<SourceContext<unknown>> = {}) {
  return source.open({
    ...contractContext(),
    positions: new Map(),
    signal: new AbortController().signal,
    untilCaughtUp: true,
    eventTime: false,
    maxRecords: Infinity,
    reject: ({ reason }) => expect.fail(reason),
    ...context,
  });
}

/** All that a source gives and rejects, without a job around it. */
export async function readAll<T>(source: Source<T>, maxRecords = Infinity) {
  const [records, bad, said] = [[] as T[], [] as BadRecord[], [] as string[]];
  const reader = await openReader(source, {
    log: { info: (text) => void said.push(text), warn: (text) => void said.push(text) },
    maxRecords,
    reject: (record) => void bad.push(record),
  });
  for (let batch; (batch = await reader.read()) !== 'end';) records.push(...batch.records);
  return { records, bad, said };
}

/** A stream that gives the bytes in pieces of these sizes, in turn. */
export function inPieces(content: string | Buffer, sizes: readonly number[]) {
  const bytes = Buffer.from(content);
  const pieces: Buffer[] = [];
  for (let at = 0; at < bytes.length;)
    pieces.push(bytes.subarray(at, (at += sizes[pieces.length % sizes.length])));
  return Readable.from(pieces);
}

export type Options = ReadOptions & { schema?: Schema };

/** Read at once and byte by byte, which must agree. */
export async function csv(content: string | Buffer, options: Options = {}) {
  const read = (size: number, maxRecords: number) =>
    readAll(files.read(inPieces(content, [size]), { format: 'csv', ...options }), maxRecords);
  const whole = await read(Infinity, Infinity);
  expect(await read(1, 1)).toEqual(whole);
  const bad = whole.bad.map(({ where, reason }) => `${where.replace('the stream, ', '')}: ${reason}`);
  return { ...whole, bad, raw: whole.bad.map(({ raw }) => Buffer.from(raw).toString()) };
}

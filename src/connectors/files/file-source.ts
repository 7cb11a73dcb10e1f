import { isUtf8 } from 'node:buffer';
import fs, { type FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { crc32 } from 'node:zlib';
import { ByteWriter } from '../../base/byte-writer.ts';
import { messageOf, TailraceError, unsupported } from '../../base/errors.ts';
import type { KnownSplit } from '../../operators/time/source-head.ts';
import type { Source, SourceBatch } from '../../runtime/source.ts';
import { ifPresent } from '../../storage/disk.ts';
import { hasLongDigits, parseLine } from '../../base/json.ts';

/** How far one file has been read. */
interface FilePosition {
  readonly version: 1;
  readonly offset: number;
  /** Line feeds before the offset. */
  readonly lines: number;
  /** CRC-32 of the bytes before the offset, to notice a file that was replaced or edited. */
  readonly crc: number;
}

interface InputFile {
  readonly file: string;
  readonly split: string;
  readonly from: FilePosition;
}

const START: FilePosition = { version: 1, offset: 0, lines: 0, crc: 0 };
const READ_BYTES = 256 * 1024;
const MAX_LINE_BYTES = 64 * 2 ** 20;
const LINE_FEED = 10;
const ARRAY_REMEDY = "To make JSON Lines of an array, pass the file through `jq -c '.[]'`.";

export function fileSource<T>(pathOrGlob: string, options?: unknown): Source<T, FilePosition> {
  if (typeof pathOrGlob !== 'string' || pathOrGlob === '') {
    throw new TailraceError('config', 'files.read() needs a path or a glob, such as "in/*.jsonl".');
  }
  if (options !== undefined) throw unsupported('A second argument to files.read()', 'Remove it.');
  return {
    listSplits: () => findFiles(pathOrGlob),
    async open({ positions, eventTime, maxRecords, splits }) {
      // One file under two spellings is still one file, and must not be read again.
      const known = new Map([...positions.keys()].map((split) => [path.resolve(split), split]));
      const inputs = (splits ?? (await findFiles(pathOrGlob))).map((file): InputFile => {
        const split = known.get(path.resolve(file)) ?? file;
        return { file, split, from: positions.get(split) ?? START };
      });
      const batches = readFiles(inputs, eventTime, maxRecords);
      return {
        bounded: true,
        splits: eventTime ? ((await unreadSplits(inputs)) as KnownSplit<T>[]) : undefined,
        read: async () => ((await batches.next()).value as SourceBatch<T, FilePosition> | undefined) ?? 'end',
        close: async () => void (await batches.return()),
      };
    },
  };
}

async function findFiles(pathOrGlob: string): Promise<string[]> {
  if (/^[a-z][a-z\d]+:\/\//i.test(pathOrGlob))
    throw unsupported(`Reading ${pathOrGlob}`, 'Give a local path.');
  const literal = await ifPresent(fs.stat(pathOrGlob));
  if (literal?.isDirectory()) {
    throw new TailraceError(
      'config',
      `${pathOrGlob} is a folder. Name its files: ${path.join(pathOrGlob, '*.jsonl')}`,
    );
  }
  const { glob } = await import('tinyglobby');
  const absolute = path.isAbsolute(pathOrGlob);
  const found = literal
    ? [path.normalize(pathOrGlob)]
    : await glob(pathOrGlob, { absolute, expandDirectories: false });
  if (found.length === 0) {
    throw new TailraceError(
      'config',
      `no file matches ${pathOrGlob}, looking from ${process.cwd()}. Check the path.`,
    );
  }
  const other = found.find((file) => /\.(csv|tsv|gz|zip|zst|parquet|xlsx)$/i.test(file));
  if (other)
    throw unsupported(`Reading ${path.extname(other)} files (${other})`, 'Convert them to JSON Lines.');
  return found.sort();
}

/**
 * Files are read one after another, so those that wait must hold the watermark back, or their records would be
 * late. Their first records say how far: files of successive days hold nothing up, and overlapping ones do.
 */
async function unreadSplits(inputs: readonly InputFile[]): Promise<KnownSplit<unknown>[]> {
  const splits: KnownSplit<unknown>[] = [];
  for (const [index, { file, split, from }] of inputs.entries()) {
    if ((await fs.stat(file)).size <= from.offset) continue;
    splits.push({
      name: split,
      caughtUp: false,
      first: index > 0 && from.offset === 0 ? await firstRecord(file) : undefined,
    });
  }
  return splits;
}

async function firstRecord(file: string): Promise<unknown> {
  const handle = await fs.open(file);
  try {
    const [line] = /\S.*/.exec((await readLines(handle, file, START)).toString()) ?? [];
    return line === undefined ? undefined : parseLine(line.trim());
  } catch {
    // A bad line fails again when its turn comes, and is reported then.
    return undefined;
  } finally {
    await handle.close();
  }
}

async function* readFiles(
  inputs: readonly InputFile[],
  eventTime: boolean,
  maxLines: number,
): AsyncGenerator<SourceBatch<unknown, FilePosition>, void> {
  for (const { file, split, from } of inputs) {
    const handle = await fs.open(file);
    try {
      let position = from;
      await checkUnchanged(handle, file, position);
      for (let bytes; (bytes = firstLines(await readLines(handle, file, position), maxLines)).length > 0;) {
        const { records, lines } = parseLines(bytes, file, position);
        position = {
          version: 1,
          offset: position.offset + bytes.length,
          lines,
          crc: crc32(bytes, position.crc),
        };
        yield { records, split, position, caughtUp: false };
      }
      if (eventTime && position !== from) yield { records: [], split, position, idle: true };
    } finally {
      await handle.close();
    }
  }
}

async function checkUnchanged(handle: FileHandle, file: string, position: FilePosition): Promise<void> {
  const block = Buffer.allocUnsafe(Math.min(READ_BYTES, position.offset));
  let crc = 0;
  let at = 0;
  while (at < position.offset) {
    const { bytesRead } = await handle.read(block, 0, Math.min(block.length, position.offset - at), at);
    if (bytesRead === 0) break;
    crc = crc32(block.subarray(0, bytesRead), crc);
    at += bytesRead;
  }
  if (at === position.offset && crc === position.crc) return;
  throw new TailraceError(
    'state',
    `${file} has changed within the ${position.offset} bytes that were already read. ` +
      'Put it back, give the new content a new file name, or start with a new state directory.',
  );
}

/** Whole lines from the position on; at the end of the file, also a last line without a line feed. */
async function readLines(handle: FileHandle, file: string, position: FilePosition): Promise<Buffer> {
  const read = new ByteWriter(READ_BYTES);
  while (read.length <= MAX_LINE_BYTES) {
    read.reserve(READ_BYTES);
    const start = read.length;
    const { bytesRead } = await handle.read(read.bytes, start, READ_BYTES, position.offset + start);
    if (bytesRead === 0) return read.view();
    read.length += bytesRead;
    const last = read.view().subarray(start).lastIndexOf(LINE_FEED);
    if (last >= 0) return read.bytes.subarray(0, start + last + 1);
  }
  throw badLine(
    file,
    position.lines,
    'is longer than the limit of 64 MB. JSON Lines has one value on each line.',
  );
}

function firstLines(bytes: Buffer, count: number): Buffer {
  if (count >= bytes.length) return bytes;
  let end = 0;
  for (let line = 0; line < count; line++) if ((end = bytes.indexOf(LINE_FEED, end) + 1) === 0) return bytes;
  return bytes.subarray(0, end);
}

function parseLines(bytes: Buffer, file: string, from: FilePosition): { records: unknown[]; lines: number } {
  if (from.offset === 0 && (bytes[0]! >= 0xfe || bytes[0] === 0 || bytes[1] === 0)) {
    throw unsupported(`UTF-16 (${file})`, 'Save the file as UTF-8.');
  }
  if (!isUtf8(bytes)) {
    const index = bytes
      .toString('latin1')
      .split('\n')
      .findIndex((line) => !isUtf8(Buffer.from(line, 'latin1')));
    throw badLine(file, from.lines + index, 'is not UTF-8. Save the file as UTF-8.');
  }
  const lines = bytes.toString().split('\n');
  const parse = hasLongDigits(bytes) ? parseLine : JSON.parse;
  const records: unknown[] = [];
  for (let index = 0; index < lines.length; index++) {
    // Trimming also takes a byte order mark and a carriage return.
    const line = lines[index]!.trim();
    try {
      if (line !== '') records.push(parse(line));
    } catch (error) {
      throw badLine(file, from.lines + index, `is not JSON (${messageOf(error)}). ${remedyFor(line)}`);
    }
  }
  // In a .json file this is a list of records, and taking it for one record would go unnoticed.
  if (from.offset === 0 && /\.json$/i.test(file) && Array.isArray(records[0])) {
    throw badLine(
      file,
      0,
      `holds a JSON array. ${ARRAY_REMEDY} If each line is a record, name the file .jsonl.`,
    );
  }
  return { records, lines: from.lines + lines.length - 1 };
}

function remedyFor(line: string): string {
  if (line === '[') return ARRAY_REMEDY;
  if (line.includes('\r')) return 'Its lines end with carriage returns; save the file with line feeds.';
  return 'Each line must hold one whole value; correct it and run again.';
}

function badLine(file: string, linesBefore: number, fault: string): TailraceError {
  return new TailraceError('data', `${file}, line ${linesBefore + 1}, ${fault}`);
}

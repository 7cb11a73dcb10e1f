import { crc32 } from 'node:zlib';
import { TailraceError } from '../../../base/errors.ts';
import { formatSize } from '../../../base/format.ts';
import type { Logger } from '../../../base/log.ts';
import type { BadRecord, RecordOrigin } from '../../../operators/dead-letters.ts';
import { csvParser } from './csv/csv-parser.ts';
import { formatOf } from './format.ts';
import { jsonParser } from './json-parser.ts';
import type { ReadSettings } from './options.ts';
import type { Parser, Span } from './parser.ts';
import { changed, type FilePosition } from './position.ts';
import type { Backlog } from './text/backlog.ts';
import { type Encoding, MARKED, markedEncoding, namedEncoding } from './text/encoding.ts';
import { CR, firstBreak, isBreak, LF, Lines, wholeLines } from './text/lines.ts';

export interface Input {
  readonly name: string;
  /** The content from `from` on. */
  readonly backlog: Backlog;
  readonly from: FilePosition;
  /** The last bytes before `from`. */
  readonly before: Buffer;
  /** Nobody is still writing it, so its end is the end of a line. */
  readonly isWhole: boolean;
}

export interface Step {
  readonly records: readonly unknown[];
  readonly bad: readonly BadRecord[];
  readonly originOf?: (index: number) => RecordOrigin;
  readonly position: FilePosition;
}

const MAX_BATCH = 65_536;
const RAW_BYTES_OF_OVERSIZED = 64 * 1024;
/** Enough to tell an encoding, and to hold a line break in any. */
export const SEAM_BYTES = 2;

/**
 * Cuts the content of one input into blocks of whole lines, and has them parsed. A block is never longer than a record
 * may be, so whether a record is too long does not depend on how its bytes arrive.
 */
export class RecordReader {
  #position: FilePosition;
  #before: Buffer;
  #block: { readonly lines: Lines; next: number } | undefined;
  readonly #parse: Parser;
  readonly #maxRecordBytes: number;

  private constructor(
    private readonly input: Input,
    settings: ReadSettings,
    private readonly unmarked: Encoding,
    log: Logger,
  ) {
    const { name, from } = input;
    const format = formatOf(name, settings);
    if (from.offset > 0 && from.format !== format) {
      throw new TailraceError(
        'state',
        `${name} was read as ${from.format} so far, and the format is now ${format}. Put that back, or start with a new state directory.`,
      );
    }
    this.#position = { ...from, format, finished: undefined };
    this.#before = input.before;
    this.#maxRecordBytes = settings.maxRecordBytes ?? (format === 'jsonl' ? 64 : 8) * 2 ** 20;
    this.#parse =
      format === 'jsonl' ? jsonParser(from.offset === 0) : csvParser(format, settings.csv, from.csv, log);
  }

  static async open(input: Input, settings: ReadSettings, log: Logger): Promise<RecordReader> {
    return new RecordReader(input, settings, await namedEncoding(settings.encoding), log);
  }

  /** Undefined once the content has no further whole record. */
  async next(maxRecords: number): Promise<Step | undefined> {
    const { backlog } = this.input;
    const most = Math.min(maxRecords, MAX_BATCH);
    for (;;) {
      const step = this.#fromBlock(most) ?? this.#fromBacklog(most);
      if (step || backlog.isOver) return step;
      await backlog.grow(this.#maxRecordBytes + SEAM_BYTES);
    }
  }

  #fromBacklog(maxRecords: number): Step | undefined {
    const { name, backlog, isWhole } = this.input;
    const { bytes } = backlog;
    const isEnd = backlog.isOver && isWhole;
    if (bytes.length === 0) return undefined;
    if (this.#position.offset === 0) {
      if (bytes.length < SEAM_BYTES && !isEnd) return undefined;
      this.#position = { ...this.#position, encoding: markedEncoding(bytes, name) };
    }
    const { offset, lines: linesBefore, encoding: marked, isInLongLine } = this.#position;
    const encoding = marked ? MARKED[marked] : this.unmarked;
    const { unitBytes, unitAt } = encoding;
    if (bytes.length < unitBytes) {
      if (!isEnd || isInLongLine) return undefined;
    } else if (isInLongLine) return this.#skipLine(bytes, encoding);
    if (offset > 0) {
      const [last, first] = [unitAt(this.#before, this.#before.length - unitBytes), unitAt(bytes, 0)];
      if (last === CR && first === LF) return { records: [], bad: [], position: this.#advance(unitBytes) };
      if (!isBreak(last) && !isBreak(first))
        throw changed(name, `in line ${linesBefore + 1}, which was read as its last and has since grown`);
    }
    const room = this.#maxRecordBytes + unitBytes;
    const window = bytes.subarray(0, room);
    const isFull = window.length === room;
    const isLast = isEnd && !isFull;
    const whole = isLast ? window : wholeLines(window, encoding);
    if (whole.length > 0)
      this.#block = { lines: new Lines(whole, encoding, { name, linesBefore, isLast, isFull }), next: 0 };
    return this.#fromBlock(maxRecords) ?? (isFull ? this.#rejectOversized(window, encoding) : undefined);
  }

  #fromBlock(maxRecords: number): Step | undefined {
    const block = this.#block;
    if (!block) return undefined;
    const { lines, next: first } = block;
    const { records, bad, next, spanOf, csv } = this.#parse(lines, first, maxRecords);
    block.next = next;
    if (next === first || next === lines.texts.length) this.#block = undefined;
    if (next === first) return undefined;
    const originOf = (span: Span): RecordOrigin => ({
      where: lines.where(span.first),
      raw: lines.raw(span.first, span.next),
    });
    return {
      records,
      bad: bad.map((span) => ({ ...originOf(span), reason: span.reason })),
      originOf: (index) => originOf(spanOf(index)),
      position: this.#advance(lines.offsetOf(next) - lines.offsetOf(first), {
        lines: lines.place.linesBefore + Math.min(next, lines.breaks),
        csv,
      }),
    };
  }

  /** It does not wait for the end of the line, which may never come. */
  #rejectOversized(window: Buffer, encoding: Encoding): Step {
    const { lines, format, csv } = this.#position;
    const where = `${this.input.name}, line ${lines + 1}`;
    const line = window.subarray(0, firstBreak(window, encoding));
    const advice =
      format === 'jsonl' ? 'JSON Lines has one value on each line.' : 'Look for a quote that is not closed.';
    const reason = `it is longer than the limit of ${formatSize(this.#maxRecordBytes)}. ${advice} The option maxRecordSize sets the limit.`;
    if (format !== 'jsonl' && !csv) throw new TailraceError('data', `${where}: ${reason}`);
    const raw = line.subarray(0, RAW_BYTES_OF_OVERSIZED);
    return { ...this.#skipLine(window, encoding), bad: [{ where, reason, raw }] };
  }

  #skipLine(bytes: Buffer, encoding: Encoding): Step {
    const end = firstBreak(bytes, encoding);
    const isInLongLine = end + encoding.unitBytes > bytes.length;
    return { records: [], bad: [], position: this.#advance(end, { isInLongLine }) };
  }

  #advance(count: number, news?: Partial<FilePosition>): FilePosition {
    const taken = this.input.backlog.take(count);
    if (count > 0) this.#before = taken;
    const { offset, crc } = this.#position;
    const position = { ...this.#position, ...news, offset: offset + count, crc: extendCrc(crc, taken) };
    return (this.#position = Object.freeze(position));
  }
}

/** Node answers 0 for an empty buffer that has no memory, whatever came before. */
export function extendCrc(crc: number, bytes: Buffer): number {
  return bytes.length === 0 ? crc : crc32(bytes, crc);
}

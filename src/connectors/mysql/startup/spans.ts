import { messageOf, TailraceError } from '../../../base/errors.ts';
import { type BinlogFiles, EventStream } from '../binlog/event-stream.ts';
import { type BinlogEvent, EVENT, isHarmless } from '../binlog/events.ts';
import { commitTimeOf, readCommitMicros, readGtid } from '../binlog/gtid-event.ts';
import { type Gtid, GtidSet } from '../wire/gtid-set.ts';

/** A stretch of a binlog file that cannot be read in part. */
export type Span = FileHead | TransactionSpan;

interface Extent {
  readonly file: string;
  readonly start: number;
  /** Where its first event ends. For a transaction, that is the one with its GTID. */
  readonly firstEnd: number;
  end: number;
}

export interface FileHead extends Extent {
  readonly kind: 'head';
  readonly previous: GtidSet;
  /** Cut to the second. */
  readonly createdAtMs: number;
}

export interface TransactionSpan extends Extent {
  readonly kind: 'transaction';
  readonly gtid: Gtid;
  readonly committedAtMs: number;
}

/** With gtid_mode = ON, a server ends a dump at a transaction that was logged without a GTID. */
export class UnreadableFile extends TailraceError {
  constructor(readonly file: string) {
    super('config', `${file} has transactions that were logged without GTIDs, and cannot be read.`);
  }
}

const SPAN_STARTS: number[] = [EVENT.previousGtids, EVENT.gtid, EVENT.taggedGtid];

/** From the start of a file to the end of the binlog. */
export async function* spansFrom(files: BinlogFiles, file: string): AsyncGenerator<Span, void> {
  const stream = new EventStream(await files.open(file));
  let span: Span | undefined;
  try {
    do {
      for (let start = stream.offset, event; (event = stream.next()); start = stream.offset) {
        if (SPAN_STARTS.includes(event.type)) {
          if (span) yield span;
          span = spanOf(event, { file: stream.file, start, firstEnd: stream.offset, end: stream.offset });
        } else if (span && !isHarmless(event)) span.end = stream.offset;
      }
    } while (await stream.feed.more());
    if (span) yield span;
  } catch (error) {
    throw /anonymous transaction/i.test(messageOf(error)) ? new UnreadableFile(stream.file) : error;
  } finally {
    await stream.feed.close();
  }
}

function spanOf(event: BinlogEvent, extent: Extent): Span {
  if (event.type === EVENT.previousGtids)
    return { kind: 'head', ...extent, previous: GtidSet.decode(event.body), createdAtMs: event.time * 1000 };
  return {
    kind: 'transaction',
    ...extent,
    gtid: readGtid(event),
    committedAtMs: commitTimeOf(readCommitMicros(event)),
  };
}

import { type Cursor, malformed } from '../wire/cursor.ts';
import { formatUuid, type Gtid } from '../wire/gtid-set.ts';
import { type BinlogEvent, EVENT } from './events.ts';

/** The highest bit of the seven bytes of a commit time. */
const ORIGINAL_FOLLOWS = 1 << 23;

let lastUuid = { bytes: Buffer.alloc(16), text: formatUuid(Buffer.alloc(16)) };

/** The transaction that a GTID event of either kind starts. */
export function readGtid({ type, body }: BinlogEvent): Gtid {
  if (type === EVENT.taggedGtid) return readTaggedGtid(body);
  body.skip(1);
  const at = body.skip(16);
  // Nearly every transaction comes from the same server as the one before.
  if (lastUuid.bytes.compare(body.bytes, at, at + 16) !== 0) {
    const bytes = Buffer.from(body.bytes.subarray(at, at + 16));
    lastUuid = { bytes, text: formatUuid(bytes) };
  }
  return { source: lastUuid.text, number: body.u64() };
}

/** A transaction, and when it committed on the server that first ran it, in epoch microseconds. */
export interface Commit {
  readonly gtid: Gtid;
  readonly micros: number;
}

export interface CommitMicros {
  /** The commit time on the server that wrote this binlog. */
  readonly here: number;
  /** The commit time on the server that first ran the transaction, or 0 if that server was too old to record it. */
  readonly original: number;
}

/** Returns the commit time in epoch milliseconds. An event's header has only the statement's start, in seconds. */
export function commitTimeOf({ here, original }: CommitMicros): number {
  return Math.floor((original || here) / 1000);
}

/** Continues where `readGtid` stopped. The event omits the original time if it equals the local one. */
export function readCommitMicros({ type, body }: BinlogEvent): CommitMicros {
  if (type === EVENT.taggedGtid) return readTaggedCommitMicros(body);
  // This skips a type and the two logical timestamps by which replicas schedule the transaction.
  body.skip(17);
  const low = body.uint(4);
  const high = body.uint(3);
  const here = low + (high & ~ORIGINAL_FOLLOWS) * 2 ** 32;
  return { here, original: high & ORIGINAL_FOLLOWS ? body.uint(4) + body.uint(3) * 2 ** 32 : here };
}

function readTaggedCommitMicros(body: Cursor): CommitMicros {
  for (const id of [4, 5]) readField(body, id);
  const here = Number(readField(body, 6));
  return { here, original: readVarint(body) === 7n ? Number(readVarint(body)) : here };
}

/** The first number of a field. */
function readField(body: Cursor, id: number): bigint {
  if (readVarint(body) !== BigInt(id)) throw malformed(`A tagged GTID lacks its field ${id}`);
  return readVarint(body);
}

/** After a version, a size and the last field that must be understood come numbered fields. */
function readTaggedGtid(body: Cursor): Gtid {
  for (let i = 0; i < 3; i++) readVarint(body);
  readField(body, 0);
  const uuidBytes = [readField(body, 1), ...Array.from({ length: 15 }, () => readVarint(body))];
  const uuid = formatUuid(Buffer.from(uuidBytes.map(Number)));
  // The lowest bit is the sign.
  const number = readField(body, 2) >> 1n;
  const tag = body.text(Number(readField(body, 3)));
  return { source: tag ? `${uuid}:${tag}` : uuid, number };
}

/** The low one-bits of the first byte count the bytes that follow. */
function readVarint(cursor: Cursor): bigint {
  const first = cursor.u8();
  if (first === 0xff) return cursor.u64();
  let extra = 0;
  while ((first >> extra) & 1) extra++;
  let value = BigInt(first);
  for (let i = 1; i <= extra; i++) value |= BigInt(cursor.u8()) << BigInt(8 * i);
  return value >> BigInt(extra + 1);
}

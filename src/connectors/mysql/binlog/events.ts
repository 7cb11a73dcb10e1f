import { type Cursor, malformed } from '../cursor.ts';
import { formatUuid, type Gtid } from '../gtid-set.ts';

export const EVENT = {
  query: 2,
  rotate: 4,
  formatDescription: 15,
  xid: 16,
  beginLoadQuery: 17,
  tableMap: 19,
  writeRowsV1: 23,
  updateRowsV1: 24,
  deleteRowsV1: 25,
  incident: 26,
  writeRows: 30,
  updateRows: 31,
  deleteRows: 32,
  gtid: 33,
  anonymousGtid: 34,
  previousGtids: 35,
  xaPrepare: 38,
  partialUpdateRows: 39,
  compressed: 40,
  taggedGtid: 42,
} as const;

/**
 * Events that change no row: stop, rotate, format description, heartbeat, the comment before rows,
 * group replication's notes, and the values for a statement that is judged when it comes.
 */
const HARMLESS_TYPES = new Set([3, 4, 15, 27, 28, 29, 36, 37, 5, 13, 14]);
const IGNORABLE_FLAG = 0x80;

export const HEADER_BYTES = 19;

export interface BinlogEvent {
  readonly type: number;
  readonly flags: number;
  /** Epoch seconds. */
  readonly time: number;
  /** Without header and checksum. */
  readonly body: Cursor;
}

export function isHarmless({ type, flags }: BinlogEvent): boolean {
  return HARMLESS_TYPES.has(type) || (flags & IGNORABLE_FLAG) !== 0;
}

export function hasRows(type: number): boolean {
  return (
    (type >= EVENT.writeRows && type <= EVENT.deleteRows) ||
    (type >= EVENT.writeRowsV1 && type <= EVENT.deleteRowsV1) ||
    type === EVENT.partialUpdateRows
  );
}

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

/** After a version, a size and the last field that must be understood come numbered fields. */
function readTaggedGtid(body: Cursor): Gtid {
  const field = (id: number): void => {
    if (readVarint(body) !== BigInt(id)) throw malformed(`A tagged GTID lacks its field ${id}`);
  };
  for (let i = 0; i < 3; i++) readVarint(body);
  field(0);
  readVarint(body);
  field(1);
  const uuid = formatUuid(Buffer.from(Array.from({ length: 16 }, () => Number(readVarint(body)))));
  field(2);
  // The lowest bit is the sign.
  const number = readVarint(body) >> 1n;
  field(3);
  const tag = body.text(Number(readVarint(body)));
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

import { type Cursor, malformed } from '../wire/cursor.ts';
import { formatUuid, type Gtid } from '../wire/gtid-set.ts';
import { type BinlogEvent, EVENT } from './events.ts';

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

/**
 * When the transaction committed on the server that first ran it, in epoch milliseconds. It goes on where
 * `readGtid` ended. The time in an event's header will not do: it is when a statement began, in seconds.
 */
export function readCommitTime({ type, body }: BinlogEvent): number {
  const [here, original] = type === EVENT.taggedGtid ? readTaggedCommitMicros(body) : readCommitMicros(body);
  // The original is left out if it is the same, and is 0 if that server was too old to tell.
  return Number((original || here) / 1000n);
}

type CommitMicros = [here: bigint, original?: bigint];

function readCommitMicros(body: Cursor): CommitMicros {
  const sevenBytes = (): bigint => BigInt(body.uint(4)) | (BigInt(body.uint(3)) << 32n);
  // A type and two numbers, by which replicas schedule the transaction.
  body.skip(17);
  const flagged = sevenBytes();
  const here = BigInt.asUintN(55, flagged);
  // The highest bit says that the original follows.
  return here === flagged ? [here] : [here, sevenBytes()];
}

function readTaggedCommitMicros(body: Cursor): CommitMicros {
  for (const id of [4, 5]) readField(body, id);
  const here = readField(body, 6);
  return readVarint(body) === 7n ? [here, readVarint(body)] : [here];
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

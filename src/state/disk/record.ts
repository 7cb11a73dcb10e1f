import { createHash } from 'node:crypto';
import { show } from '../../base/user-code.ts';
import type { Key, KeyId } from '../keys.ts';
import { decodeValue, encodeValue } from '../values/value-codec.ts';
import type { DiskKey } from './disk.ts';

/** The key, and then for each of its entries: the table's number, the namespace, the value, the due time or null, and the turn. */
export type KeyRecord = [Key, ...unknown[]];
export const ENTRY_FIELDS = 5;

/** The store takes keys of up to about 2,000 bytes. */
const MAX_KEY_CHARS = 400;
const JSON_START = '['.charCodeAt(0);

export function diskKeyOf(id: KeyId): DiskKey {
  if (typeof id === 'number' && Number.isInteger(id)) return id;
  // JSON spells out the characters that the store's keys would lose.
  const text = typeof id === 'string' ? JSON.stringify(id) : String(id);
  return text.length <= MAX_KEY_CHARS ? text : `#${createHash('sha256').update(text).digest('base64')}`;
}

/** JSON takes a fifth of the codec's time, and does for most state. */
export function encodeRecord(record: KeyRecord): Buffer {
  if (record.every(isJson)) return Buffer.from(JSON.stringify(record));
  try {
    return encodeValue(record, 'state');
  } catch (error) {
    // Encoding each value alone gives an error that names the key.
    for (const value of record) encodeValue(value, `in the state of the key ${show(record[0])}, value`);
    throw error;
  }
}

export function decodeRecord(bytes: Buffer): KeyRecord {
  return (bytes[0] === JSON_START ? JSON.parse(bytes.toString()) : decodeValue(bytes)) as KeyRecord;
}

/** Accepts only flat values, since JSON would duplicate an object that is referenced twice. */
function isJson(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return isJsonScalar(value);
  if (Array.isArray(value) && Object.getPrototypeOf(value) === Array.prototype)
    return Object.keys(value).length === value.length && value.findIndex((item) => !isJsonScalar(item)) < 0;
  return Object.getPrototypeOf(value) === Object.prototype && Object.values(value).every(isJsonScalar);
}

function isJsonScalar(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  return typeof value === 'string' || typeof value === 'boolean' || value === null;
}

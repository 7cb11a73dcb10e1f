import type { ColumnMetaData, KeyValue } from 'hyparquet';
import { crc32 } from 'node:zlib';

// A page's checksum leaves out its header, which says how to decode it. So the footer has the length and the CRC-32 of
// each header, in a key-value entry of the column chunk that other readers ignore.

export interface HeaderChecksum {
  readonly length: number;
  readonly crc: number;
}

const KEY = 'tailrace.headers';
/** One byte holds the length, since our headers have no statistics. */
const PAGE_BYTES = 5;

export function encodeHeaderChecksums(headers: readonly Uint8Array[]): KeyValue {
  const bytes = Buffer.alloc(PAGE_BYTES * headers.length);
  headers.forEach((header, page) => {
    bytes.writeUInt8(header.length, PAGE_BYTES * page);
    bytes.writeUInt32LE(crc32(header), PAGE_BYTES * page + 1);
  });
  return { key: KEY, value: bytes.toString('base64') };
}

/** One for each page. */
export function decodeHeaderChecksums({ key_value_metadata }: ColumnMetaData): HeaderChecksum[] {
  const bytes = Buffer.from(key_value_metadata?.find(({ key }) => key === KEY)?.value ?? '', 'base64');
  return Array.from({ length: bytes.length / PAGE_BYTES }, (_, page) => ({
    length: bytes.readUInt8(PAGE_BYTES * page),
    crc: bytes.readUInt32LE(PAGE_BYTES * page + 1),
  }));
}

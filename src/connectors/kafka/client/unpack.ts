import { gunzipSync } from 'node:zlib';
import { unzstd } from '../../../base/zstd.ts';
import type { Client } from './load.ts';

const [NONE, GZIP, SNAPPY, LZ4, ZSTD] = [0, 1, 2, 3, 4];
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** The records of a batch. On Node 20 the client reads neither zstd nor the snappy that Java writes. */
export function unpack({ compressionsAlgorithms: codecs }: Client, codec: number, packed: Buffer): Buffer {
  switch (codec) {
    case NONE:
      return packed;
    case GZIP:
      return gunzipSync(packed);
    case SNAPPY:
      return Buffer.concat(snappyBlocks(packed).map((block) => codecs.snappy.decompressSync(block)));
    case LZ4:
      return codecs.lz4.decompressSync(packed);
    case ZSTD: {
      const { buffer, byteOffset, length } = unzstd(packed);
      return Buffer.from(buffer, byteOffset, length);
    }
    default:
      throw new Error(`its compression has the unknown number ${codec}`);
  }
}

/** librdkafka writes one bare block. Java writes a header, and then blocks with their lengths. */
function snappyBlocks(packed: Buffer): Buffer[] {
  if (!packed.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return [packed];
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < packed.length;) {
    const end = at + 4 + packed.readUInt32BE(at);
    blocks.push(packed.subarray(at + 4, end));
    at = end;
  }
  return blocks;
}

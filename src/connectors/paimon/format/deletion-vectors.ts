import { crc32 } from 'node:zlib';
import { Positions, type PositionsByFile } from '../../../lake/positions.ts';
import type { VectorRange } from './manifests.ts';

// An index file of deletion vectors has a version byte. Each vector is then its size, a Roaring bitmap behind a prefix,
// and a CRC-32.

const VERSION = 1;
const WORD_BYTES = 4;
/** A magic number. */
const PREFIX_32 = Buffer.from('5e43f2d0', 'hex');
/** Another magic number, and one bitmap of 32 bits, for the positions whose upper half is 0. */
const PREFIX_64 = Buffer.from('d1d33964' + '0100000000000000' + '00000000', 'hex');

type Roaring = typeof import('roaring-wasm');

async function loadRoaring(): Promise<Roaring> {
  const loaded = (await import('roaring-wasm')) as Roaring & { default?: Roaring };
  return loaded.default ?? loaded;
}

export async function encodeVectors(
  vectors: PositionsByFile,
  has64Bits: boolean,
): Promise<{ bytes: Buffer; ranges: VectorRange[] }> {
  const { RoaringBitmap32 } = await loadRoaring();
  const pieces: Buffer[] = [Buffer.of(VERSION)];
  const ranges: VectorRange[] = [];
  let offset = 1;
  for (const [file, positions] of vectors) {
    const bitmap = new RoaringBitmap32(Uint32Array.from(positions));
    bitmap.runOptimize();
    const content = Buffer.concat([has64Bits ? PREFIX_64 : PREFIX_32, bitmap.serialize('portable')]);
    const framed = Buffer.concat([wordOf(content.length), content, wordOf(crc32(content))]);
    // Java counts the size and the checksum only for the wider kind.
    const length = has64Bits ? framed.length : content.length;
    ranges.push({ f0: file, f1: offset, f2: length, _CARDINALITY: BigInt(bitmap.size) });
    bitmap.dispose();
    pieces.push(framed);
    offset += framed.length;
  }
  return { bytes: Buffer.concat(pieces), ranges };
}

export async function decodeVector(file: Buffer, { f1: offset }: VectorRange): Promise<Positions> {
  const { RoaringBitmap32 } = await loadRoaring();
  if (file[0] !== VERSION) throw new Error(`it has the unknown version ${file[0]}`);
  const end = offset + WORD_BYTES + file.readUInt32BE(offset);
  const content = file.subarray(offset + WORD_BYTES, end);
  if (crc32(content) !== file.readUInt32BE(end))
    throw new Error('a deletion vector does not match its checksum');
  const prefix = [PREFIX_32, PREFIX_64].find((it) => it.equals(content.subarray(0, it.length)));
  if (!prefix) throw new Error('a deletion vector is of an unknown kind');
  const bitmap = RoaringBitmap32.deserialize(content.subarray(prefix.length), 'portable');
  const positions = new Positions();
  for (const position of bitmap.toUint32Array()) positions.add(position);
  bitmap.dispose();
  return positions;
}

function wordOf(value: number): Buffer {
  const word = Buffer.alloc(WORD_BYTES);
  word.writeUInt32BE(value);
  return word;
}

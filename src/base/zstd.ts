import zlib from 'node:zlib';
import { Decompress } from 'fzstd';

export type Compress = (bytes: Uint8Array, level: number) => Uint8Array;

/** What Node 22.15 and later add to zlib. */
interface NativeZstd {
  zstdCompressSync?: (bytes: Uint8Array, options: { params: Record<number, number> }) => Buffer;
}
const ZSTD_C_COMPRESSION_LEVEL = 100;

let compressor: Promise<Compress> | undefined;

export function loadZstd(): Promise<Compress> {
  return (compressor ??= load());
}

async function load(): Promise<Compress> {
  const native = (zlib as NativeZstd).zstdCompressSync;
  if (native) return (bytes, level) => native(bytes, { params: { [ZSTD_C_COMPRESSION_LEVEL]: level } });
  const wasm = await import('@bokuweb/zstd-wasm');
  await wasm.init();
  return wasm.compress;
}

// Decompression is fzstd's: Java and MySQL write frames without a content size, which the wasm build cannot read.
export { decompress as unzstd } from 'fzstd';

/** Small enough that even the most repetitive slice unpacks to some tens of megabytes. */
const SLICE_BYTES = 1024;

/** Unpacks piece by piece, for frames whose content need not fit in memory. */
export function* unzstdPieces(compressed: Uint8Array): Generator<Uint8Array> {
  const pieces: Uint8Array[] = [];
  const stream = new Decompress((piece) => pieces.push(piece));
  for (let at = 0; at < compressed.length; at += SLICE_BYTES) {
    stream.push(compressed.subarray(at, at + SLICE_BYTES), at + SLICE_BYTES >= compressed.length);
    yield* pieces.splice(0);
  }
}

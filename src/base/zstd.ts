import zlib from 'node:zlib';
import { Decompress } from 'fzstd';

export type Compress = (bytes: Uint8Array, level: number) => Uint8Array;
/** `size` is that of the result. */
export type Unpack = (packed: Uint8Array, size: number) => Uint8Array;

/** What Node 22.15 and later add to zlib. */
interface NativeZstd {
  zstdCompressSync?: (bytes: Uint8Array, options: { params: Record<number, number> }) => Buffer;
  zstdDecompressSync?: (packed: Uint8Array, options: { maxOutputLength: number }) => Buffer;
}
const ZSTD_C_COMPRESSION_LEVEL = 100;

let codec: Promise<{ compress: Compress; unpack: Unpack }> | undefined;

export function loadZstd(): NonNullable<typeof codec> {
  return (codec ??= load());
}

async function load(): NonNullable<typeof codec> {
  const { zstdCompressSync, zstdDecompressSync } = zlib as NativeZstd;
  if (zstdCompressSync && zstdDecompressSync) {
    return {
      compress: (bytes, level) => zstdCompressSync(bytes, { params: { [ZSTD_C_COMPRESSION_LEVEL]: level } }),
      unpack: (packed, size) => zstdDecompressSync(packed, { maxOutputLength: Math.max(size, 1) }),
    };
  }
  const wasm = await import('@bokuweb/zstd-wasm');
  await wasm.init();
  return {
    compress: wasm.compress,
    unpack: (packed, size) => wasm.decompress(packed, { defaultHeapSize: size }),
  };
}

// Several times slower than `unpack`, but it needs no size, which Java and MySQL leave out of their frames.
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

/** A growing buffer. `bytes` is replaced when it grows, so read it after `reserve`. */
export class ByteWriter {
  bytes: Buffer;
  length = 0;

  constructor(capacity = 256) {
    this.bytes = Buffer.allocUnsafe(capacity);
  }

  /** Makes room for `count` more bytes, without adding them. */
  reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    const grown = Buffer.allocUnsafe(Math.max(this.length + count, this.bytes.length * 2));
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
  }

  byte(value: number): void {
    this.reserve(1);
    this.bytes[this.length++] = value;
  }

  int32(value: number): void {
    this.reserve(4);
    const { bytes, length } = this;
    bytes[length] = value;
    bytes[length + 1] = value >> 8;
    bytes[length + 2] = value >> 16;
    bytes[length + 3] = value >> 24;
    this.length = length + 4;
  }

  append(from: Uint8Array, start = 0, end = from.length): void {
    const count = end - start;
    this.reserve(count);
    const { bytes, length } = this;
    // A native copy needs a view of the source, which costs more than a short loop.
    if (count > 64) bytes.set(new Uint8Array(from.buffer, from.byteOffset + start, count), length);
    else for (let i = 0; i < count; i++) bytes[length + i] = from[start + i]!;
    this.length = length + count;
  }

  text(value: string): void {
    this.reserve(Buffer.byteLength(value));
    this.length += this.bytes.write(value, this.length);
  }

  /** What was written so far. It shares memory with this writer. */
  view(): Buffer {
    return this.bytes.subarray(0, this.length);
  }
}

// Integers as printable ASCII. A character holds five bits, lowest first, and says whether more follow. The lowest bit is the sign.
const LAST = '0'.charCodeAt(0);
const RADIX = 32;
const NOT_LAST = LAST + RADIX;
/** Twice this is still exact. */
const MAX_INTEGER = 2 ** 51;
const MAX_CHARS = 11;

export class IntegerWriter {
  #bytes = Buffer.alloc(1024);
  #length = 0;
  #isExact = true;

  put(integer: number): void {
    if (this.#length + MAX_CHARS > this.#bytes.length)
      this.#bytes = Buffer.concat([this.#bytes, this.#bytes]);
    if (!Number.isInteger(integer) || Math.abs(integer) > MAX_INTEGER) return void (this.#isExact = false);
    let rest = integer < 0 ? -2 * integer - 1 : 2 * integer;
    for (; rest >= RADIX; rest = Math.floor(rest / RADIX))
      this.#bytes[this.#length++] = NOT_LAST + (rest & (RADIX - 1));
    this.#bytes[this.#length++] = LAST + rest;
  }

  putList(integers: readonly number[]): void {
    this.put(integers.length);
    for (let at = 0; at < integers.length; at++) this.put(integers[at]!);
  }

  /** Returns the text and resets the writer. It returns undefined if a number was not an integer, or was too large. */
  take(): string | undefined {
    const text = this.#isExact ? this.#bytes.toString('latin1', 0, this.#length) : undefined;
    this.#length = 0;
    this.#isExact = true;
    return text;
  }
}

export class IntegerReader {
  #at = 0;

  constructor(private readonly text: string) {}

  get hasMore(): boolean {
    return this.#at < this.text.length;
  }

  next(): number {
    const code = this.text.charCodeAt(this.#at++) - LAST;
    return code < RADIX ? (code >> 1) ^ -(code & 1) : this.#rest(code - RADIX);
  }

  nextList(): number[] {
    const integers = new Array<number>(this.next());
    for (let at = 0; at < integers.length; at++) integers[at] = this.next();
    return integers;
  }

  #rest(lowest: number): number {
    let half = lowest >> 1;
    for (let weight = RADIX / 2, code = RADIX; code >= RADIX; weight *= RADIX)
      half += weight * ((code = this.text.charCodeAt(this.#at++) - LAST) & (RADIX - 1));
    return lowest & 1 ? -half - 1 : half;
  }
}

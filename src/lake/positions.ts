import { withRoom } from '../base/collections.ts';
import type { RowRange } from '../formats/parquet/file-reader.ts';
import { type Block, BlockBuilder } from '../table/runs/block.ts';

/** A set of row positions in one data file, as a bit for each row. */
export class Positions {
  /** Of those that were added. */
  size = 0;

  /** `bits` may come from another thread. */
  constructor(public bits: Uint8Array = new Uint8Array(0)) {}

  has(position: number): boolean {
    return ((this.bits[position >>> 3] ?? 0) & (1 << (position & 7))) !== 0;
  }

  add(position: number): void {
    if (this.has(position)) return;
    this.bits = withRoom(this.bits, position >>> 3);
    this.bits[position >>> 3]! |= 1 << (position & 7);
    this.size++;
  }

  /** In ascending order. */
  *[Symbol.iterator](): Iterator<number> {
    const { bits } = this;
    for (let byte = 0; byte < bits.length; byte++)
      for (let rest = bits[byte]!; rest !== 0; rest &= rest - 1)
        yield 8 * byte + 31 - Math.clz32(rest & -rest);
  }

  without(others: Positions | undefined): Positions {
    return new Positions(this.bits.map((byte, at) => byte & ~(others?.bits[at] ?? 0)));
  }

  /** Ranges that cover the set. They include its gaps of up to `bridged` rows. */
  ranges(bridged = 0): RowRange[] {
    const ranges: [number, number][] = [];
    for (const position of this) {
      const last = ranges.at(-1);
      if (last && position - last[1] <= bridged) last[1] = position + 1;
      else ranges.push([position, position + 1]);
    }
    return ranges;
  }
}

/** Positions by the name or path of their data file. */
export class PositionsByFile extends Map<string, Positions> {
  of(file: string): Positions {
    if (!this.has(file)) this.set(file, new Positions());
    return this.get(file)!;
  }
}

/** Some rows of a block that begins at the position `start` of its file. Undefined if none is kept. */
export function rowsAt(
  block: Block,
  start: number,
  isKept: (position: number) => boolean,
): Block | undefined {
  const kept = new BlockBuilder();
  for (let row = 0; row < block.rows.length; row++) if (isKept(start + row)) kept.add(block, row);
  return kept.length > 0 ? { ...kept.build(), readAhead: block.readAhead } : undefined;
}

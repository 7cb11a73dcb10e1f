/** Repeatable chance: Mulberry32, started from a hash so that neighbouring seeds have nothing in common. */
export class Chance {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
    this.#state = this.#next();
  }

  /** From `least` to `most`, both included. */
  between(least: number, most: number): number {
    return least + (this.#next() % (most - least + 1));
  }

  oneIn(count: number): boolean {
    return this.#next() % count === 0;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.#next() % choices.length];
  }

  #next(): number {
    let bits = (this.#state = (this.#state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return (bits ^ (bits >>> 14)) >>> 0;
  }
}

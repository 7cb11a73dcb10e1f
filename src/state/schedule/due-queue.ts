import { type Entry, NO_ENTRY } from '../table/entry-trees.ts';
import { Ranked } from './ranked.ts';

const LEAST_PLACES = 16;

/** Holds entries that arrive in due order, at constant cost. It is a ring buffer, with gaps where entries were removed. */
export class DueQueue extends Ranked {
  #size = 0;
  #head = 0;
  /** The number of places from the first entry to the last, including gaps. */
  #span = 0;

  get first(): number {
    return this.#size === 0 ? -1 : this.#head;
  }

  get last(): number {
    return this.#size === 0 ? -1 : this.#placeAfter(this.#span - 1);
  }

  accepts(time: number, turn: number): boolean {
    return this.#size === 0 || this.precedes(this.last, time, turn);
  }

  add(entry: Entry, time: number, turn: number): void {
    if (this.#span === this.entries.length) this.#closeGaps();
    this.put(this.#placeAfter(this.#span++), entry, time, turn);
    this.#size++;
  }

  removeAt(place: number, entry: Entry): void {
    this.places[entry] = 0;
    this.entries[place] = NO_ENTRY;
    if (--this.#size === 0) this.#span = 0;
    else if (place === this.#head)
      for (; this.entries[this.#head] === NO_ENTRY; this.#span--) this.#head = this.#placeAfter(1);
    else while (this.entries[this.last] === NO_ENTRY) this.#span--;
  }

  /** Copies the next entries, and returns how many. */
  upcoming(into: Int32Array): number {
    let count = 0;
    for (
      let step = 0, steps = Math.min(this.#span, 4 * into.length);
      step < steps && count < into.length;
      step++
    )
      if ((into[count] = this.entries[this.#placeAfter(step)]!) !== NO_ENTRY) count++;
    return count;
  }

  #placeAfter(steps: number): number {
    return (this.#head + steps) & (this.entries.length - 1);
  }

  /** Moves to a ring that is at most two thirds full. */
  #closeGaps(): void {
    const { ranks, entries } = this;
    let capacity = LEAST_PLACES;
    while (capacity < 1.5 * this.#size) capacity *= 2;
    [this.ranks, this.entries] = [new Float64Array(2 * capacity), new Int32Array(capacity)];
    for (let step = 0, to = 0; step < this.#span; step++) {
      const from = (this.#head + step) & (entries.length - 1);
      if (entries[from] !== NO_ENTRY) this.put(to++, entries[from]!, ranks[2 * from]!, ranks[2 * from + 1]!);
    }
    [this.#head, this.#span] = [0, this.#size];
  }
}

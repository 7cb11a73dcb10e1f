import type { Entry } from './entry-trees.ts';
import { withRoom } from './grow.ts';

/** The first entry that is due among those that are not in memory. */
export interface ColdEntry {
  readonly time: number;
  readonly turn: number;
  /** Brings it into the schedule. */
  load(): void;
}

/** Four children to a node halve the depth, and their times share a cache line. */
const FAN_OUT = 4;

/**
 * The entries of a table that have a due time, as a heap. Those of equal time come in the order in
 * which they were scheduled. That turn is saved with them, so a restore does not reorder output.
 */
export class Schedule {
  /** NaN if nothing is due, so that no time reaches it, not even the end of input. */
  nextTime = NaN;
  #size = 0;
  #nextTurn = 0;
  /** A time and a turn for each place in the heap. */
  #ranks = new Float64Array(0);
  #entries = new Int32Array(0);
  /** By entry: its place plus one, or 0. */
  #places = new Int32Array(0);
  #cold: ColdEntry | undefined;

  /** It may select another key. */
  get next(): Entry {
    while (this.#cold !== undefined && this.#isFirst(this.#cold)) this.#cold.load();
    return this.#entries[0]!;
  }

  /** Undefined if the entry is not scheduled. */
  timeOf(entry: Entry): number | undefined {
    const place = this.#placeOf(entry);
    return place < 0 ? undefined : this.#ranks[2 * place];
  }

  turnOf(entry: Entry): number {
    return this.#ranks[2 * this.#placeOf(entry) + 1]!;
  }

  set(entry: Entry, time: number, turn: number = this.#nextTurn): void {
    if (turn >= this.#nextTurn) this.#nextTurn = turn + 1;
    let place = this.#placeOf(entry);
    if (place < 0) {
      place = this.#size++;
      this.#ranks = withRoom(this.#ranks, 2 * place + 1);
      this.#entries = withRoom(this.#entries, place);
      this.#places = withRoom(this.#places, entry);
    }
    this.#settle(place, entry, time, turn);
  }

  cancel(entry: Entry): void {
    const place = this.#placeOf(entry);
    if (place < 0) return;
    this.#places[entry] = 0;
    const last = --this.#size;
    if (place < last)
      this.#settle(place, this.#entries[last]!, this.#ranks[2 * last]!, this.#ranks[2 * last + 1]!);
    else if (last === 0) this.#refresh();
  }

  setCold(cold: ColdEntry | undefined): void {
    this.#cold = cold;
    this.#refresh();
  }

  /** Forgets the entries that are in memory. Turns go on from where they are. */
  forget(): void {
    this.#size = 0;
    this.#places = new Int32Array(0);
    this.#refresh();
  }

  #isFirst({ time, turn }: ColdEntry): boolean {
    return this.#size === 0 || comesFirst(time, turn, this.#ranks[0]!, this.#ranks[1]!);
  }

  #refresh(): void {
    const cold = this.#cold;
    this.nextTime =
      cold !== undefined && this.#isFirst(cold) ? cold.time : this.#size === 0 ? NaN : this.#ranks[0]!;
  }

  #placeOf(entry: Entry): number {
    return entry < this.#places.length ? this.#places[entry]! - 1 : -1;
  }

  /** Fills the gap at `place` with an entry, moving others up or down until the order holds. */
  #settle(place: number, entry: Entry, time: number, turn: number): void {
    const ranks = this.#ranks;
    const size = this.#size;
    while (place > 0) {
      const parent = ((place - 1) / FAN_OUT) | 0;
      if (comesFirst(ranks[2 * parent]!, ranks[2 * parent + 1]!, time, turn)) break;
      place = this.#move(parent, place);
    }
    for (let first = FAN_OUT * place + 1; first < size; first = FAN_OUT * place + 1) {
      let best = first;
      for (let child = first + 1, end = Math.min(first + FAN_OUT, size); child < end; child++) {
        if (comesFirst(ranks[2 * child]!, ranks[2 * child + 1]!, ranks[2 * best]!, ranks[2 * best + 1]!))
          best = child;
      }
      if (comesFirst(time, turn, ranks[2 * best]!, ranks[2 * best + 1]!)) break;
      place = this.#move(best, place);
    }
    this.#put(place, entry, time, turn);
    this.#refresh();
  }

  /** Returns the gap that the move leaves. */
  #move(from: number, to: number): number {
    this.#put(to, this.#entries[from]!, this.#ranks[2 * from]!, this.#ranks[2 * from + 1]!);
    return from;
  }

  #put(place: number, entry: Entry, time: number, turn: number): void {
    this.#ranks[2 * place] = time;
    this.#ranks[2 * place + 1] = turn;
    this.#entries[place] = entry;
    this.#places[entry] = place + 1;
  }
}

function comesFirst(time: number, turn: number, otherTime: number, otherTurn: number): boolean {
  return time < otherTime || (time === otherTime && turn < otherTurn);
}

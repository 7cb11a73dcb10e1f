import { dice } from '../../../support/scale.ts';

/** A text, or a function that makes one if it is picked. */
export type Choice = string | (() => string);

/** Seeded choices for writing random statements. */
export class Chance {
  readonly below: (limit: number) => number;

  constructor(stream: number) {
    this.below = dice(stream);
  }

  oneIn(times: number) {
    return this.below(times) === 0;
  }

  of<Item>(items: readonly Item[]) {
    return items[this.below(items.length)];
  }

  pick(...choices: Choice[]) {
    const choice = this.of(choices);
    return typeof choice === 'string' ? choice : choice();
  }

  /** One of the choices once in so many times, and else nothing. */
  rarely(times: number, ...choices: Choice[]) {
    return this.oneIn(times) ? this.pick(...choices) : '';
  }

  shuffled<Item>(items: readonly Item[]) {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]);
  }

  several<Item>(most: number, make: () => Item) {
    return Array.from({ length: 1 + this.below(most) }, make);
  }
}

import type { Chance } from './chance.ts';
import { Scheduler } from './scheduler.ts';

export const FAULTS = [
  'delay',
  'reordering',
  'freeze',
  'process crash',
  'worker crash',
  'failed call',
  'lost answer',
  'torn write',
  'failed commit',
  'rival run',
  'fenced run',
  'stop',
  'rescale',
] as const;
export type Fault = (typeof FAULTS)[number];

/** What all the processes of one simulation share: time, chance, and the record of what happened. */
export class World {
  readonly scheduler = new Scheduler();
  readonly trace: string[] = [];
  readonly faults: Fault[] = [];
  /** Limited, so that every job can finish in the end. */
  #failuresLeft: number;
  readonly #slowOneIn: number;

  constructor(
    readonly chance: Chance,
    readonly isCalm: boolean,
  ) {
    this.#failuresLeft = isCalm ? 0 : chance.between(0, 2);
    this.#slowOneIn = chance.pick([5, 20, 100]);
  }

  note(what: string): void {
    this.trace.push(`${this.scheduler.now} ${what}`);
  }

  count(fault: Fault): void {
    this.faults.push(fault);
    this.note(`! ${fault}`);
  }

  /** How long a message or a call is on its way. */
  latency(): number {
    if (this.isCalm) return 1;
    if (!this.chance.oneIn(this.#slowOneIn)) return this.chance.between(0, 2);
    this.count('delay');
    return this.chance.between(5, 40);
  }

  fails(oneIn: number): boolean {
    return this.#failuresLeft > 0 && this.chance.oneIn(oneIn) && this.#failuresLeft-- > 0;
  }
}

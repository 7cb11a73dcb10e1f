import { settled } from '../../base/user-code.ts';
import type { Condition, Part, Positive } from './pattern.ts';
import { type Link, NO_LINK, recordsOf, type Trail } from './trail.ts';
import type { Step } from './ways.ts';

/** A condition of the user's, with its view of the steps and its last answer. */
export interface Test {
  readonly condition: Condition;
  readonly matched: object;
  /** The event for which `answer` holds, whatever the partial match. */
  answered: number;
  answer: boolean;
}

/** Asks the user's conditions. One that does not look at the steps so far is asked once for each event. */
export class Conditions {
  /** The part whose condition is running. */
  asking: Part | undefined;
  #event = 0;
  #record: unknown;
  #links: readonly Link[] = [];
  #trail: Trail | undefined;
  #looked = false;
  /** A loop's events, by its last link. The next link takes the array over, so a growing loop is not copied. */
  readonly #arrays = new WeakMap<Link, unknown[]>();
  readonly #parts = new Map<Test, Part>();

  constructor(private readonly steps: readonly Step[]) {}

  /** `groups` are those around the part. Inside a group that repeats, its steps look as they do in one round. */
  prepare(part: Part, condition: Condition | undefined, groups: readonly Positive[]): Test {
    const matched = {};
    for (const step of this.steps) {
      const many = step.part === part || step.path.some((outer) => outer.loop && !groups.includes(outer));
      Object.defineProperty(matched, step.part.name, { enumerable: true, get: () => this.#look(step, many) });
    }
    const test = {
      condition: condition ?? (() => true),
      matched: Object.freeze(matched),
      answered: -1,
      answer: false,
    };
    this.#parts.set(test, part);
    return test;
  }

  begin(record: unknown, links: readonly Link[]): void {
    this.#event++;
    this.#record = record;
    this.#links = links;
  }

  holds(test: Test, trail: Trail): boolean {
    if (test.answered === this.#event) return test.answer;
    this.#trail = trail;
    this.#looked = false;
    try {
      test.answer = Boolean(settled(test.condition(this.#record, test.matched)));
    } catch (error) {
      this.asking = this.#parts.get(test);
      throw error;
    }
    if (!this.#looked) test.answered = this.#event;
    return test.answer;
  }

  anyHolds(tests: readonly Test[], trail: Trail): boolean {
    for (const test of tests) if (this.holds(test, trail)) return true;
    return false;
  }

  #look(step: Step, many: boolean): unknown {
    this.#looked = true;
    const last = this.#trail!.lasts[step.index]!;
    if (last === NO_LINK) return many ? [] : undefined;
    const link = this.#links[last]!;
    if (!many) return link.record;
    let records = this.#arrays.get(link);
    if (records) return records;
    const previous = this.#links[link.previous];
    records = previous && this.#arrays.get(previous);
    if (records) {
      this.#arrays.delete(previous!);
      records.push(link.record);
    } else records = recordsOf(this.#links, last);
    this.#arrays.set(link, records);
    return records;
  }
}

import { messageOf } from '../../../src/base/errors.ts';
import { type Job, TailraceError } from '../../../src/index.ts';
import { Chance } from './chance.ts';

import { Run } from './run.ts';

import { Storage } from './storage.ts';
import type { Thread } from './thread.ts';
import { World } from './world.ts';

/** Far more than any seed needs. Checkpoints go on in a job that is stuck, so its events never run out. */
const MAX_EVENTS = 100_000;
const DISTURBANCES = ['process crash', 'worker crash', 'rival run', 'stop', 'freeze'] as const;

/** A job, and what it reads and writes. */
export interface Subject {
  /** A run ends once it has caught up, although its input goes on. */
  readonly untilCaughtUp?: boolean;
  /** The numbers of threads to choose from. */
  readonly laneCounts: readonly number[];
  /** How many events lie between two disturbances at most, for each thread. */
  readonly maxCalmEvents: number;
  jobOn(thread: Thread, storage: Storage): Job;
  /** What readers can see now. */
  committed(): string[];
}

/** Starts runs of one job and disturbs them, until one has finished and all have ended. */
export class Simulation {
  readonly world: World;
  /** What was committed whenever a run said that it had finished, and in the end. */
  readonly outputs: string[][] = [];
  /** What went wrong, apart from the output. */
  readonly problems: string[] = [];
  readonly #storage = new Storage();
  readonly #subject: Subject;
  readonly #living = new Set<Run>();
  #newest: Run | undefined;
  #runs = 0;

  /** Without a seed there is one lane, and nothing disturbs it. */
  constructor(subjectIn: (world: World) => Subject, seed?: number) {
    this.world = new World(new Chance(seed ?? 0), seed === undefined);
    this.#subject = subjectIn(this.world);
  }

  async play(): Promise<this> {
    const { chance, scheduler, isCalm } = this.world;
    // Counted in events and not in time, so that disturbances fall where much is going on.
    const gap = () => chance.between(1, this.#subject.maxCalmEvents * this.#newest!.lanes);
    this.#startRun();
    let [events, left, next] = [0, isCalm ? 0 : chance.between(1, 3), gap()];
    await scheduler.run(() => {
      if (++events === next && left-- > 0 && this.#living.size > 0) {
        this.#disturb(chance.pick([...this.#living]));
        next += gap();
      }
      return events < MAX_EVENTS && this.problems.length === 0;
    });
    if (this.#living.size > 0 && this.problems.length === 0) this.problems.push('A run is stuck.');
    this.outputs.push(this.#subject.committed());
    return this;
  }

  #startRun(): void {
    const { world } = this;
    const { chance, isCalm } = world;
    const lanes = isCalm ? 1 : chance.pick(this.#subject.laneCounts);
    const run = new Run(world, `run${++this.#runs}`, lanes, (thread) =>
      this.#subject.jobOn(thread, this.#storage),
    );
    if (this.#storage.owner && this.#newest!.lanes !== lanes) world.count('rescale');
    world.note(`${run.main.name} starts with ${lanes} lanes`);
    this.#living.add((this.#newest = run));
    void run
      .start(this.#storage, isCalm ? 60_000 : chance.pick([10, 30, 60]), this.#subject.untilCaughtUp)
      .then(
        (status) => status === 'finished' && this.outputs.push(this.#subject.committed()),
        (error) => this.#judge(run, error),
      )
      .then(() => this.#end(run));
  }

  #end(run: Run): void {
    this.world.note(`${run.main.name} is over`);
    this.#living.delete(run);
    if (this.#living.size === 0 && this.outputs.length === 0) this.#startRun();
  }

  #judge(run: Run, error: unknown): void {
    const kind = error instanceof TailraceError ? error.kind : undefined;
    const isOusted = this.#storage.owner !== run.main;
    if (kind === 'fenced' && isOusted) return this.world.count('fenced run');
    // A run that cannot read the state cannot tell that it is fenced.
    if (isOusted && run.main.lastCallFailed) return;
    this.problems.push(`${run.main.name} has failed: ${messageOf(error)}`);
  }

  #disturb(run: Run): void {
    const { chance } = this.world;
    const fault = chance.pick(DISTURBANCES.filter((it) => it !== 'worker crash' || run.workers.size > 0));
    this.world.count(fault);
    if (fault === 'worker crash') run.crashWorker(chance.pick([...run.workers.keys()]));
    else if (fault === 'stop') run.stop();
    else if (fault === 'freeze') run.freeze(chance.between(20, 200));
    else if (fault === 'process crash') {
      run.crash();
      this.#end(run);
    } else {
      // The rival of a sleeper gets far enough to delete the checkpoint that would have stopped it.
      if (chance.oneIn(2)) run.freeze(chance.between(20, 500));
      this.#startRun();
    }
  }
}

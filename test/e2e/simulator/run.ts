import { graphOf } from '../../../src/api/job.ts';
import type { Workers } from '../../../src/hosts/platform.ts';
import { serveLane } from '../../../src/hosts/lanes/serve-lane.ts';
import { supervise } from '../../../src/hosts/supervisor.ts';
import { type Job, TailraceError } from '../../../src/index.ts';
import { CheckpointLog } from '../../../src/runtime/checkpoints/checkpoint-log.ts';
import { Plan } from '../../../src/runtime/plan.ts';
import { VirtualClock } from './clock.ts';
import { connect } from './network.ts';
import type { Storage } from './storage.ts';
import { Thread } from './thread.ts';
import type { World } from './world.ts';

/** One simulated process, in which the production supervisor runs a job. */
export class Run {
  readonly main: Thread;
  /** The living workers, each with what tells the leader of its death. */
  readonly workers = new Map<Thread, () => void>();
  readonly #stop = new AbortController();

  constructor(
    private readonly world: World,
    name: string,
    readonly lanes: number,
    private readonly load: (thread: Thread) => Job,
  ) {
    this.main = new Thread(world, name);
  }

  /** Never settles after a crash. */
  start(
    storage: Storage,
    checkpointIntervalMs: number,
    untilCaughtUp = false,
  ): Promise<'finished' | 'stopped'> {
    const { main, world } = this;
    const plan = this.#planOn(main);
    const log = (message: string) => world.note(`${main.name} says: ${message}`);
    return supervise(plan, new CheckpointLog(storage.seenFrom(main), plan.graph), {
      checkpointIntervalMs,
      untilCaughtUp,
      retries: 20,
      backend: { kind: 'heap' },
      signal: this.#stop.signal,
      log: { info: log, warn: log },
      platform: {
        newClock: () => new VirtualClock(main),
        startWorkers: (_, onDeath) => this.#startWorkers(onDeath),
      },
    });
  }

  stop(): void {
    this.main.after(0, () => this.#stop.abort());
  }

  crash(): void {
    for (const thread of this.#threads) thread.isDead = true;
  }

  crashWorker(worker: Thread): void {
    worker.isDead = true;
    this.main.after(this.world.latency(), this.workers.get(worker)!);
    this.workers.delete(worker);
  }

  freeze(ms: number): void {
    for (const thread of this.#threads) thread.frozenUntil = this.world.scheduler.now + ms;
  }

  get #threads(): Thread[] {
    return [this.main, ...this.workers.keys()];
  }

  #planOn(thread: Thread): Plan {
    return new Plan(graphOf(this.load(thread)), this.lanes);
  }

  #startWorkers(onDeath: (lane: number, error: Error) => void): Workers {
    const { main, world } = this;
    for (let lane = 1; lane < this.lanes; lane++) {
      const worker = new Thread(world, `${main.name}.${lane}`);
      this.workers.set(worker, () =>
        onDeath(lane, new TailraceError('transient', `Worker ${lane} has died.`)),
      );
      worker.after(world.latency(), () =>
        serveLane(this.#planOn(worker), lane, {
          ports: ports[lane],
          newClock: () => new VirtualClock(worker),
        }),
      );
    }
    const ports = connect(this.#threads);
    return {
      ports: ports[0],
      stop: () => {
        // A real worker reports its exit also when it is told to end.
        for (const worker of [...this.workers.keys()]) this.crashWorker(worker);
        return main.wait(world.latency());
      },
    };
  }
}

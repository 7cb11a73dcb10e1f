import { type Sink, TailraceError } from '../../../src/index.ts';
import type { Thread } from './thread.ts';

/** Where a job's output goes. It outlives every process. */
export class Target {
  readonly #staged = new Map<string, { attempt: number; lines: string[] }>();
  readonly #files = new Map<string, string[]>();
  readonly #log: string[] = [];
  #loggedThrough = 0;

  /** All that a reader can see, sorted. */
  get committed(): string[] {
    return [...this.#log, ...[...this.#files.values()].flat()].sort();
  }

  /** Like the file sink: each lane stages a file, and a commit renames them one by one. */
  parallelSink(thread: Thread): Sink<string, string, void> {
    const staged = this.#staged;
    return {
      parallel: true,
      async openWriter({ attempt, instance }) {
        await thread.call('sweep', () => {
          for (const [name, file] of staged) if (file.attempt < attempt) staged.delete(name);
        });
        const buffer = new LineBuffer(thread);
        return {
          write: buffer.write,
          catchUp: buffer.catchUp,
          async prepare(checkpointId) {
            const [name, lines] = [`${attempt}-${checkpointId}-${instance.index}`, buffer.take()];
            if (lines.length === 0) return undefined;
            await thread.call(`stage ${name}`, () => staged.set(name, { attempt, lines }), {
              tear: () => staged.set(name, { attempt, lines: lines.slice(0, lines.length >> 1) }),
            });
            return name;
          },
        };
      },
      openCommitter: () => ({
        commit: async ({ staged: names }) => {
          for (const name of names)
            await thread.call(`publish ${name}`, () => this.#rename(name), { isCommit: true });
        },
      }),
    };
  }

  /** Like a table: one writer, and atomic commits that the target knows by their checkpoint. */
  singleSink(thread: Thread): Sink<string, string[], void> {
    return {
      openWriter() {
        const buffer = new LineBuffer(thread);
        return {
          write: buffer.write,
          catchUp: buffer.catchUp,
          prepare() {
            const lines = buffer.take();
            return lines.length > 0 ? lines : undefined;
          },
        };
      },
      openCommitter: () => ({
        commit: ({ checkpointId, staged }) =>
          thread.call(`commit ${checkpointId}`, () => this.#append(checkpointId, staged.flat()), {
            isCommit: true,
          }),
      }),
    };
  }

  #rename(name: string): void {
    if (this.#files.has(name)) return;
    const file = this.#staged.get(name);
    if (!file) throw new TailraceError('state', `the staged file ${name} is gone`);
    this.#files.set(name, file.lines);
    this.#staged.delete(name);
  }

  #append(checkpointId: number, lines: string[]): void {
    if (checkpointId <= this.#loggedThrough) return;
    this.#loggedThrough = checkpointId;
    this.#log.push(...lines);
  }
}

/** What a writer holds in memory. It is slow at times, which fills the channels before it. */
class LineBuffer {
  #lines: string[] = [];

  constructor(private readonly thread: Thread) {}

  readonly write = (lines: readonly string[]): Promise<void> | undefined => {
    this.#lines.push(...lines);
    return this.#slowOneIn(10);
  };

  readonly catchUp = (): Promise<void> | undefined => this.#slowOneIn(50);

  take(): string[] {
    return this.#lines.splice(0);
  }

  #slowOneIn(count: number): Promise<void> | undefined {
    const { chance, isCalm } = this.thread.world;
    return !isCalm && chance.oneIn(count) ? this.thread.wait(chance.between(1, 40)) : undefined;
  }
}

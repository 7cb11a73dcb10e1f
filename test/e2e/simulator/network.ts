import type { Port } from '../../../src/hosts/platform.ts';
import type { Thread } from './thread.ts';

interface Letter {
  readonly number: number;
  readonly message: { name?: string };
}

/** Links each thread with every other. Gives the ports by own and other thread. */
export function connect(threads: readonly Thread[]): (Port | undefined)[][] {
  const inboxes = threads.map((thread) => new Inbox(thread));
  return threads.map((own, from) =>
    threads.map((other, to) =>
      own === other
        ? undefined
        : {
            postMessage: (message) => inboxes[to].post(own, message),
            on: (_, listener) => inboxes[from].listen(other, listener),
          },
    ),
  );
}

/** Each link keeps its order and has delays of its own, so links overtake each other. */
class Inbox {
  readonly #links = new Map<Thread, { letters: Letter[]; dueAt: number }>();
  readonly #listeners = new Map<Thread, (message: unknown) => void>();
  #posted = 0;
  #newestRead = 0;

  constructor(private readonly thread: Thread) {}

  post(from: Thread, message: unknown): void {
    const { world } = this.thread;
    const link = this.#links.get(from) ?? { letters: [], dueAt: 0 };
    this.#links.set(from, link);
    link.letters.push({ number: ++this.#posted, message: copyOf(message) as Letter['message'] });
    link.dueAt = Math.max(link.dueAt, world.scheduler.now + world.latency());
    if (this.#listeners.has(from)) this.#deliverNext(from);
  }

  /** As on a real port, messages wait for the listener. */
  listen(from: Thread, listener: (message: unknown) => void): void {
    this.#listeners.set(from, listener);
    this.#links.get(from)?.letters.forEach(() => this.#deliverNext(from));
  }

  #deliverNext(from: Thread): void {
    const { world, name } = this.thread;
    const link = this.#links.get(from)!;
    this.thread.after(link.dueAt - world.scheduler.now, () => {
      const { number, message } = link.letters.shift()!;
      if (number < this.#newestRead) world.count('reordering');
      else this.#newestRead = number;
      world.note(`${from.name} > ${name} ${message.name ?? 'answer'}`);
      this.#listeners.get(from)!(message);
    });
  }
}

/** What `structuredClone` gives, in a fraction of its time for small messages. */
function copyOf(value: unknown): unknown {
  if (typeof value !== 'object' || value === null)
    return typeof value === 'function' ? structuredClone(value) : value;
  if (Array.isArray(value)) return value.map(copyOf);
  if (value instanceof Map) return new Map(copyOf([...value]) as [unknown, unknown][]);
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (value instanceof Int32Array || value instanceof Float64Array) return value.slice();
  if (Object.getPrototypeOf(value) !== Object.prototype) return structuredClone(value);
  const copy: Record<string, unknown> = { ...value };
  for (const name in copy) copy[name] = copyOf(copy[name]);
  return copy;
}

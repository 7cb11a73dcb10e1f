import { TailraceError, unsupported } from '../base/errors.ts';
import { checkName } from '../base/names.ts';
import type { JobGraph } from '../runtime/graph.ts';
import type { Source } from '../runtime/source.ts';
import { GraphBuilder } from './graph-builder.ts';
import { GraphStream, type Stream } from './stream.ts';

/** What `defineJob` returns. Export it as the default for `tailrace run`, or pass it to `runJob`. */
export interface Job {
  readonly name: string;
}

export interface JobBuilder {
  /** `id` names the source's state, so keep it the same from run to run. */
  from<T, Position>(id: string, source: Source<T, Position>): Stream<T>;
}

const GRAPH = Symbol.for('tailrace.graph');

/** Describes a job. Nothing is opened or read until it runs. */
export function defineJob(name: string, build: (job: JobBuilder) => void): Job {
  checkName(name, 'defineJob()');
  const graph = new GraphBuilder(name);
  const result: unknown = build({
    from<T, Position>(id: string, source: Source<T, Position>, options?: unknown): Stream<T> {
      checkName(id, 'from()');
      if (options !== undefined) {
        throw unsupported('Event time (the time and maxDelay options of from)', 'Remove the third argument.');
      }
      if (typeof source?.open !== 'function') {
        throw graph.misuse(
          `from("${id}", ...) needs a source, such as files.read(path), as its second argument.`,
        );
      }
      graph.add({ kind: 'source', id, source });
      return new GraphStream(graph, [id]);
    },
  });
  if (result instanceof Promise) {
    result.catch(() => undefined);
    throw graph.misuse('its callback is async. Await what you need before calling defineJob.');
  }
  const job = { name, [GRAPH]: graph.finish() };
  return job;
}

export function isJob(value: unknown): value is Job {
  return typeof value === 'object' && value !== null && GRAPH in value;
}

export function graphOf(job: Job): JobGraph {
  if (!isJob(job)) throw new TailraceError('config', 'This is not a job. Pass what defineJob() returns.');
  return (job as Job & { [GRAPH]: JobGraph })[GRAPH];
}

import { unsupported } from '../base/errors.ts';
import { checkName } from '../base/names.ts';
import type { Lifecycle, RecordFunction } from '../operators/stateless.ts';
import type { StepNode } from '../runtime/graph.ts';
import type { Sink } from '../runtime/sink.ts';
import type { GraphBuilder } from './graph-builder.ts';

/** A function, or an object that has it as the method `Name`, beside its own `open` and `close`. */
export type StepFunction<Name extends string, In, Out> =
  ((record: In) => Out) | (Lifecycle & Record<Name, (record: In) => Out>);

/** Records on their way from sources to sinks. Every consumer of a stream gets every record, and must not change it. */
export interface Stream<T> {
  map<Out>(fn: StepFunction<'map', T, Out>): Stream<Out>;
  filter<Kept extends T>(fn: (record: T) => record is Kept): Stream<Kept>;
  filter(fn: StepFunction<'filter', T, unknown>): Stream<T>;
  /** The function returns an array or any other iterable. A generator is read only as fast as the sinks accept. */
  flatMap<Out>(fn: StepFunction<'flatMap', T, Iterable<Out>>): Stream<Out>;
  /** The records of all these streams. Each one keeps its order; between them there is none. */
  union<Others extends Stream<unknown>[]>(...others: Others): Stream<T | RecordOf<Others[number]>>;
  /** `id` names the sink's state, so keep it the same from run to run. */
  to<Staged, Receipt>(id: string, sink: Sink<T, Staged, Receipt>): void;
}

type RecordOf<S> = S extends Stream<infer T> ? T : never;

/** A stream is just the nodes that feed it, so a union needs no node of its own. */
export class GraphStream<T> implements Stream<T> {
  constructor(
    private readonly graph: GraphBuilder,
    private readonly inputs: readonly string[],
  ) {}

  map<Out>(fn: StepFunction<'map', T, Out>): Stream<Out> {
    return this.step('map', fn);
  }

  filter<Kept extends T>(fn: StepFunction<'filter', T, unknown>): Stream<Kept> {
    return this.step('filter', fn);
  }

  flatMap<Out>(fn: StepFunction<'flatMap', T, Iterable<Out>>): Stream<Out> {
    return this.step('flatMap', fn);
  }

  union<Others extends Stream<unknown>[]>(...others: Others): Stream<T | RecordOf<Others[number]>> {
    const inputs = others.flatMap((other) => {
      if (other instanceof GraphStream && other.graph === this.graph) return other.inputs;
      throw this.graph.misuse('union() takes streams of the same job, as separate arguments.');
    });
    return new GraphStream(this.graph, [...this.inputs, ...inputs]);
  }

  to<Staged, Receipt>(id: string, sink: Sink<T, Staged, Receipt>): void {
    checkName(id, 'to()');
    if (typeof sink?.openWriter !== 'function') {
      throw this.graph.misuse(
        `to("${id}", ...) needs a sink, such as files.write(folder), as its second argument.`,
      );
    }
    this.graph.add({ kind: 'sink', id, inputs: this.inputs, sink: sink as Sink<unknown> });
  }

  keyBy(): never {
    throw unsupported(
      'keyBy, with keyed state, windows and patterns,',
      'Use map, filter, flatMap and union.',
    );
  }

  private step<Out>(operator: StepNode['operator'], fn: object): Stream<Out> {
    const method: unknown =
      typeof fn === 'function' ? fn : (fn as Record<string, unknown> | undefined)?.[operator];
    if (typeof method !== 'function') {
      throw this.graph.misuse(
        `${operator}() needs a function, or an object with a method named ${operator}.`,
      );
    }
    const apply = (method === fn ? method : method.bind(fn)) as RecordFunction;
    const id = this.graph.nextId(operator);
    this.graph.add({ kind: 'step', id, inputs: this.inputs, operator, apply, lifecycle: fn });
    return new GraphStream(this.graph, [id]);
  }
}

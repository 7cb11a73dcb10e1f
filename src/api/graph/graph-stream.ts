import { checkName } from '../../base/names.ts';
import { checkFunction, checkOptions } from '../../base/options.ts';
import { parseInteger, parseInterval } from '../../base/units.ts';
import { LATE_PORT } from '../../operators/batch.ts';
import { type AsyncPlan, MapAsyncOperator } from '../../operators/map-async.ts';
import { type RecordFunction, STATELESS_OPERATORS } from '../../operators/stateless.ts';
import type { StepNode } from '../../runtime/graph.ts';
import type { Sink } from '../../runtime/contracts/sink.ts';
import type { Key } from '../../state/keys.ts';
import { edgesOf, type Flow, flowFrom, untimedOf } from './flow.ts';
import type { GraphBuilder } from './graph-builder.ts';
import { GraphKeyedStream } from './graph-keyed-stream.ts';
import { addProcess } from './process-step.ts';
import type { AsyncOptions, Broadcast, Stream, StreamWithBroadcast } from '../stream.ts';

/** Builds the graph for `Stream`. Only that interface knows the types of records, so results are `never` here. */
export class GraphStream implements Stream<never> {
  constructor(readonly flow: Flow) {}

  map(fn: object): Stream<never> {
    return this.#stateless('map', fn);
  }

  filter(fn: object): Stream<never> {
    return this.#stateless('filter', fn);
  }

  flatMap(fn: object): Stream<never> {
    return this.#stateless('flatMap', fn);
  }

  mapAsync(fn: object, options: AsyncOptions<never, unknown> = {}): Stream<never> {
    checkOptions(
      options,
      ['concurrency', 'timeout', 'retries', 'retryDelay', 'retryIf', 'onError'],
      'mapAsync()',
    );
    const {
      concurrency = 100,
      timeout = '30s',
      retries = 0,
      retryDelay = '200ms',
      retryIf,
      onError,
    } = options;
    if (retryIf !== undefined) checkFunction(retryIf, 'The retryIf of mapAsync()');
    if (onError !== undefined) checkFunction(onError, 'The onError of mapAsync()');
    const plan: AsyncPlan = {
      apply: this.#functionOf('mapAsync', fn),
      lifecycle: fn,
      concurrency: parseInteger(concurrency, 'The concurrency of mapAsync()', 1, 100_000),
      timeoutMs: parseInterval(timeout, 'The timeout of mapAsync()'),
      retries: parseInteger(retries, 'The retries of mapAsync()', 0, Number.MAX_SAFE_INTEGER),
      retryDelayMs: parseInterval(retryDelay, 'The retryDelay of mapAsync()'),
      retryIf,
      onError: onError as AsyncPlan['onError'],
    };
    return this.#step('mapAsync', (context) => new MapAsyncOperator(context, plan), 4 * plan.concurrency);
  }

  union(...others: Stream<unknown>[]): Stream<never> {
    const { graph } = this.flow;
    const flows = [this, ...others].map((stream) =>
      flowOf(stream, graph, 'union() takes streams of the same job, as separate arguments.'),
    );
    return new GraphStream({
      graph,
      outputs: flows.flatMap(({ outputs }) => outputs),
      untimed: untimedOf(flows),
    });
  }

  rebalance(): Stream<never> {
    const { graph, outputs } = this.flow;
    const ordered = outputs.map(({ from }) => graph.orderedSourceOf(from)).find(Boolean);
    if (ordered)
      throw graph.misuse(
        `rebalance() would reorder the changes of "${ordered}". Use keyBy(), which keeps the order of each key.`,
      );
    return new GraphStream({
      ...this.flow,
      outputs: outputs.map((output) => ({ ...output, isRebalanced: true })),
    });
  }

  keyBy(keyOf: (record: never) => Key): never {
    checkFunction(keyOf, 'The argument of keyBy()');
    return new GraphKeyedStream(this.flow, keyOf) as never;
  }

  process(id: string, step: object): never {
    return addProcess(id, step, [this.flow], [], ['onRecord']);
  }

  broadcast(): Broadcast<never> {
    return { broadcastOf: this };
  }

  connect<Rule>(rules: Broadcast<Rule>): StreamWithBroadcast<never, Rule> {
    const misuse =
      'connect() on a stream without keys takes other.broadcast(). To share state by key, call keyBy() on both.';
    const sides = [this.flow, flowOf(rules?.broadcastOf, this.flow.graph, misuse)];
    return { process: (id, step) => addProcess(id, step, sides, [], ['onRecord', 'onBroadcast']) };
  }

  to<Staged, Receipt>(id: string, sink: Sink<never, Staged, Receipt>): void {
    checkName(id, 'to()');
    const { graph } = this.flow;
    if (typeof sink?.openWriter !== 'function') {
      throw graph.misuse(
        `to("${id}", ...) needs a sink, such as files.write(folder), as its second argument.`,
      );
    }
    graph.add({ kind: 'sink', id, inputs: edgesOf([this.flow]), sink: sink as Sink<unknown> });
  }

  window(): never {
    throw this.flow.graph.misuse(
      "window() needs keys, so call keyBy() first. For one window over all records, use keyBy(() => 'all').",
    );
  }

  #stateless(operator: keyof typeof STATELESS_OPERATORS, fn: object): Stream<never> {
    const apply = this.#functionOf(operator, fn);
    return this.#step(operator, (context) => new STATELESS_OPERATORS[operator](context, apply, fn));
  }

  #step(operator: StepNode['operator'], create: StepNode['create'], maxRecords?: number): Stream<never> {
    const { graph, untimed } = this.flow;
    const id = graph.nextId(operator);
    graph.add({ kind: 'step', id, inputs: edgesOf([this.flow]), operator, create, maxRecords });
    return new GraphStream(flowFrom(graph, id, untimed));
  }

  #functionOf(operator: string, fn: object): RecordFunction {
    const method: unknown =
      typeof fn === 'function' ? fn : (fn as Record<string, unknown> | undefined)?.[operator];
    if (typeof method === 'function') return (method === fn ? method : method.bind(fn)) as RecordFunction;
    throw this.flow.graph.misuse(
      `${operator}() needs a function, or an object with a method named ${operator}.`,
    );
  }
}

export function flowOf(stream: unknown, graph: GraphBuilder, misuse: string): Flow {
  if (stream instanceof GraphStream && stream.flow.graph === graph) return stream.flow;
  throw graph.misuse(misuse);
}

/** A step's results, with its late records beside them. */
export function withLate(input: Flow, id: string, untimed: string | undefined): never {
  const { graph } = input;
  const late = new GraphStream(flowFrom(graph, id, input.untimed, LATE_PORT));
  return Object.assign(new GraphStream(flowFrom(graph, id, untimed)), { late }) as never;
}

import { checkName } from '../../base/names.ts';
import { checkFunction, checkOptions } from '../../base/options.ts';
import {
  type Declarations,
  ProcessOperator,
  type ProcessPlan,
  STATE_PROPERTIES,
} from '../../operators/process.ts';
import type { KeySelectors } from '../../operators/stateful.ts';
import { addStatefulStep, type Flow, flowFrom, untimedOf } from './flow.ts';
import { GraphStream } from './graph-stream.ts';
import type { SideOutput } from '../process.ts';

type Callback = ProcessPlan['callbacks'][number];

/** Adds a `process` step of any form. `callbacks` names the step's method for each side. */
export function addProcess(
  id: string,
  step: object,
  sides: readonly Flow[],
  selectors: KeySelectors,
  callbacks: readonly string[],
): never {
  checkName(id, 'process()');
  const { graph } = sides[0]!;
  const owner = `process("${id}", ...)`;
  const broadcastSide = callbacks.includes('onBroadcast') ? 1 : undefined;
  const allowed = [
    ...callbacks,
    ...(selectors[0] ? ['state', 'onTimer'] : []),
    ...(broadcastSide ? ['broadcastState'] : []),
    ...['operatorState', 'outputs', 'open', 'close'],
  ];
  const parts = step as Record<string, unknown>;
  // A step may have fields of its own. Only those that look like ours can be mistakes.
  const ours = (name: string): boolean =>
    /^on[A-Z]|^(\w*states?|outputs?)$/.test(name) || /State$/.test(name);
  const given =
    typeof step === 'object' && step !== null
      ? Object.fromEntries(Object.entries(step).filter(([name]) => ours(name)))
      : step;
  checkOptions(given, allowed, owner);

  const method = (name: string): Callback => {
    checkFunction(parts[name], `The ${name} of ${owner}`);
    return (parts[name] as Callback).bind(step);
  };
  const declared = (property: string): Declarations => {
    const declarations = (parts[property] ?? {}) as Declarations;
    for (const [name, declaration] of Object.entries(declarations)) {
      const isBroadcast = property === STATE_PROPERTIES.broadcast;
      if (typeof declaration?.open === 'function' && (!isBroadcast || declaration.kind === 'map')) continue;
      const remedy = isBroadcast
        ? 'state.map()'
        : 'state.value(), state.list(), state.map(), state.reducing() or state.aggregating()';
      throw graph.misuse(`${property}.${name} of ${owner} must be declared with ${remedy}.`);
    }
    return declarations;
  };
  const outputs = Object.entries((parts.outputs ?? {}) as Record<string, SideOutput<unknown>>).map(
    ([name, output]) => {
      if (name !== '' && output?.sideOutput) return name;
      throw graph.misuse(`outputs.${name} of ${owner} needs a name, and must be declared with sideOutput().`);
    },
  );

  const plan: ProcessPlan = {
    selectors,
    callbacks: callbacks.map(method),
    onTimer: parts.onTimer === undefined ? undefined : method('onTimer'),
    broadcastSide,
    state: declared('state'),
    operatorState: declared('operatorState'),
    broadcastState: declared('broadcastState'),
    outputs,
    hasEventTime: sides.some(({ untimed }) => untimed === undefined),
    lifecycle: step,
  };
  addStatefulStep(sides, id, 'process', {
    selectors,
    broadcastSide,
    isSingle: Object.keys(plan.operatorState).length > 0,
    create: (context) => new ProcessOperator(context, plan),
  });
  // A step with side outputs may leave its main one unused.
  if (outputs.length > 0)
    graph.requireSinks(
      id,
      outputs.map((name) => [name]),
    );
  const untimed = untimedOf(sides.slice(0, broadcastSide));
  const streams = outputs.map((name) => [name, new GraphStream(flowFrom(graph, id, untimed, name))]);
  // The interfaces that call this give the types.
  return Object.assign(new GraphStream(flowFrom(graph, id, untimed)), {
    outputs: Object.fromEntries(streams) as object,
  }) as never;
}

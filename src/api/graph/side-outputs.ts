import { refusal } from '../../base/errors.ts';
import { show } from '../../base/user-code.ts';
import { DEAD_LETTER_PORT, LATE_PORT } from '../../operators/batch.ts';
import { flowFrom } from './flow.ts';
import type { Flow } from './graph-builder.ts';

/** A step's results, with its late records beside them. */
export function withLate(input: Flow, id: string, untimed: string | undefined): never {
  const { graph } = input;
  const late = graph.streamOf(flowFrom(graph, id, input.untimed, LATE_PORT));
  return Object.assign(graph.streamOf(flowFrom(graph, id, untimed)), { late }) as never;
}

export function wantsDeadLetters(onError: unknown, owner: string): boolean {
  if (onError === undefined || onError === 'deadLetters') return onError !== undefined;
  throw refusal(
    `The onError of ${owner} is ${show(onError)}. Give 'deadLetters', or leave it out to have an error stop the job.`,
  );
}

/** A step's results, with its dead letters beside them. */
export function withDeadLetters(results: Flow, hasDeadLetters: boolean): object {
  const { graph, outputs, untimed } = results;
  const { from: id } = outputs[0]!;
  const get = (): object => {
    if (hasDeadLetters) return graph.streamOf(flowFrom(graph, id, untimed, DEAD_LETTER_PORT));
    throw graph.misuse(`"${id}" has no dead letters. Give it onError: 'deadLetters'.`);
  };
  return Object.defineProperty(graph.streamOf(results), 'deadLetters', { get });
}

import { TailraceError } from '../base/errors.ts';
import { type GraphNode, type JobGraph, labelOf } from '../runtime/graph.ts';

export class GraphBuilder {
  readonly #nodes: GraphNode[] = [];
  #finished = false;

  constructor(readonly name: string) {}

  add(node: GraphNode): void {
    if (this.#finished) {
      throw this.misuse(
        `${labelOf(node)} was added after defineJob returned. Build the whole job inside its callback.`,
      );
    }
    if (this.#nodes.some(({ id }) => id === node.id)) {
      throw this.misuse(
        `the name "${node.id}" is used twice. State is saved by name, so rename one of them.`,
      );
    }
    this.#nodes.push(node);
  }

  /** A name for a step that has no state, and so needs none from the user. */
  nextId(operator: string): string {
    return `${operator}#${this.#nodes.filter((node) => node.kind === 'step' && node.operator === operator).length + 1}`;
  }

  finish(): JobGraph {
    this.#finished = true;
    if (this.#nodes.length === 0) throw this.misuse('it is empty. Start with job.from(name, source).');
    const consumed = new Set(this.#nodes.flatMap((node) => (node.kind === 'source' ? [] : node.inputs)));
    const loose = this.#nodes.find((node) => node.kind !== 'sink' && !consumed.has(node.id));
    if (loose) {
      throw this.misuse(
        `${labelOf(loose)} leads to no sink, so its records would be lost. End it with .to(name, sink).`,
      );
    }
    return { name: this.name, nodes: this.#nodes };
  }

  misuse(message: string): TailraceError {
    return new TailraceError('config', `Job "${this.name}": ${message}`);
  }
}

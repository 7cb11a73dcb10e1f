import { KEY_GROUPS } from '../state/keys.ts';
import type { Edge, GraphNode, JobGraph, SinkNode, StepNode } from './graph.ts';

/**
 * How records get along an edge. `forward` keeps them in their lane, and `gather` takes them to the first.
 * `hash` picks the lane that has their key's group.
 */
export type Partitioning = 'forward' | 'gather' | 'hash' | 'round-robin' | 'broadcast';

export interface Route extends Edge {
  readonly id: number;
  readonly to: StepNode | SinkNode;
  readonly how: Partitioning;
  /** Both ends are in one task, so no channel lies between them. */
  readonly isChained: boolean;
}

/** From the first up to, but without, the second. */
export type GroupRange = readonly [from: number, to: number];

/** What one thread or process runs: a lane, or only one of its stages. */
export interface Seat {
  readonly lane: number;
  readonly stage?: number;
}

export const MAX_LANES = KEY_GROUPS;

export function laneOfGroup(group: number, lanes: number): number {
  return Math.floor((group * lanes) / KEY_GROUPS);
}

/**
 * Where each node of a job runs. A lane is one thread, with an instance of each node that is spread; the others are
 * only in lane 0. A task is one stage in one lane. Channels lead only to later stages, so no wait goes in a circle.
 *
 * In a distributed plan each task is a process. The leader then has a last stage to itself, with the sinks that have one
 * writer, since such a writer may share memory with its committer.
 */
export class Plan {
  readonly routes: Route[] = [];
  /** Those that have a part of the job. The leader's is first, and the lanes of a stage are in order. */
  readonly seats: readonly Seat[];
  readonly #spread = new Set<string>();
  readonly #stages = new Map<string, number>();

  constructor(
    readonly graph: JobGraph,
    readonly lanes: number,
    readonly isDistributed = false,
  ) {
    for (const node of graph.nodes) if (lanes > 1 && this.#spreads(node)) this.#spread.add(node.id);
    const hasLeaderStage = isDistributed && this.isSpread;
    const isLast = (node: GraphNode): boolean =>
      hasLeaderStage && node.kind === 'sink' && !node.sink.parallel;
    for (const node of graph.nodes) if (!isLast(node)) this.#place(node, 0);
    const stages = Math.max(...this.#stages.values()) + 1;
    for (const node of graph.nodes) if (isLast(node)) this.#place(node, stages);
    const inLanes = Array.from({ length: this.isSpread ? lanes : 1 }, (_, lane) => ({ lane }));
    const tasks = Array.from({ length: stages }, (_, stage) => inLanes.map(({ lane }) => ({ lane, stage })))
      .flat()
      .filter((task) => this.nodesAt(task).length > 0);
    this.seats = isDistributed
      ? [...(hasLeaderStage ? [{ lane: 0, stage: stages }] : []), ...tasks]
      : inLanes;
  }

  /** Whether any lane but the first has a part of the job. */
  get isSpread(): boolean {
    return this.#spread.size > 0;
  }

  /** Equal for two plans exactly when their lanes can work together. */
  get fingerprint(): string {
    const routes = this.routes.map(({ from, port, side, to, how }) => [from, port, side, to.id, how]);
    const nodes = this.graph.nodes.map((node) => [
      node.id,
      node.kind === 'step' ? node.operator : node.kind,
      this.instancesOf(node.id),
    ]);
    return JSON.stringify([this.graph.name, nodes, routes]);
  }

  instancesOf(id: string): number {
    return this.#spread.has(id) ? this.lanes : 1;
  }

  stageOf(id: string): number {
    return this.#stages.get(id)!;
  }

  nodesAt({ lane, stage }: Seat): GraphNode[] {
    return this.graph.nodes.filter(
      ({ id }) => lane < this.instancesOf(id) && (stage === undefined || this.#stages.get(id) === stage),
    );
  }

  /** The key groups of a step's instance. */
  groupsOf(id: string, lane: number): GroupRange {
    const firstOf = (index: number): number => Math.ceil((index * KEY_GROUPS) / this.instancesOf(id));
    return [firstOf(lane), firstOf(lane + 1)];
  }

  /** The lanes to which a route leads from this one. */
  receivers({ from, to, how }: Route, lane: number): number[] {
    if (lane >= this.instancesOf(from)) return [];
    return how === 'forward' ? [lane] : Array.from({ length: this.instancesOf(to.id) }, (_, index) => index);
  }

  senders(route: Route, lane: number): number[] {
    const all = Array.from({ length: this.instancesOf(route.from) }, (_, index) => index);
    return all.filter((sender) => this.receivers(route, sender).includes(lane));
  }

  #spreads(node: GraphNode): boolean {
    if (node.kind === 'source') return node.source.listSplits !== undefined && !whySingle(node);
    if (node.kind === 'sink' ? !node.sink.parallel : whySingle(node)) return false;
    return node.inputs.some((edge) => {
      const how = wantedPartitioning(node, edge);
      return how === 'forward' ? this.#spread.has(edge.from) : how !== 'broadcast';
    });
  }

  #place(to: GraphNode, earliestStage: number): void {
    if (to.kind === 'source') return void this.#stages.set(to.id, 0);
    const hows = to.inputs.map((edge): Partitioning => {
      if (this.#spread.has(to.id)) return wantedPartitioning(to, edge);
      return this.#spread.has(edge.from) ? 'gather' : 'forward';
    });
    const stage = Math.max(
      earliestStage,
      ...to.inputs.map(({ from }, index) => this.stageOf(from) + (hows[index] === 'forward' ? 0 : 1)),
    );
    this.#stages.set(to.id, stage);
    for (const [index, edge] of to.inputs.entries())
      this.routes.push({
        ...edge,
        id: this.routes.length,
        to,
        how: hows[index]!,
        isChained: this.stageOf(edge.from) === stage,
      });
  }
}

/** The option that keeps a node on one thread, which could otherwise be spread. */
export function whySingle(node: GraphNode): string | undefined {
  if (node.kind === 'step') return node.isSingle ? 'operatorState' : undefined;
  // No thread would know whether the others are quiet too.
  const followsClock = node.kind === 'source' && (node.time?.advanceWhenQuietMs ?? Infinity) < Infinity;
  return followsClock && node.source.listSplits ? 'advanceWhenQuiet' : undefined;
}

function wantedPartitioning(to: StepNode | SinkNode, { side, isRebalanced }: Edge): Partitioning {
  if (to.kind === 'step' && side === to.broadcastSide) return 'broadcast';
  if (to.kind === 'step' && to.selectors?.[side]) return 'hash';
  return isRebalanced ? 'round-robin' : 'forward';
}

import { KEY_GROUPS } from '../state/keys.ts';
import {
  type Edge,
  type GraphNode,
  type JobGraph,
  nodesAfter,
  nodesOf,
  type SinkNode,
  sinksAfter,
  type StepNode,
} from './graph.ts';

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

/** A range of key groups, which includes `from` and excludes `to`. */
export type GroupRange = readonly [from: number, to: number];

/** The part of a job that one thread or process runs: a whole lane on threads, and one stage of a lane on Flink. */
export interface Subtask {
  readonly lane: number;
  readonly stage?: number;
}

/** What runs a plan. A test has one task. */
export type PlanHost = 'threads' | 'cluster' | 'test';

export const MAX_LANES = KEY_GROUPS;

export function laneOfGroup(group: number, lanes: number): number {
  return Math.floor((group * lanes) / KEY_GROUPS);
}

/**
 * Where each node of a job runs. A lane is one thread, with an instance of each node that is spread; the others are
 * only in lane 0. A task is one stage in one lane. On threads, nodes that pass each other no records within a stage get stages of their own, so
 * that none waits for the other. Channels lead only to later stages, so no wait goes in a circle.
 *
 * In a distributed plan each task is a process. The leader then has a last stage to itself, with the sinks that have one
 * writer, since such a writer may share memory with its committer.
 */
export class Plan {
  readonly routes: Route[] = [];
  /** The subtasks that have nodes to run. The leader's is first, and those of a stage are in the order of their lanes. */
  readonly subtasks: readonly Subtask[];
  readonly isDistributed: boolean;
  readonly #spread = new Set<string>();
  readonly #stages = new Map<string, number>();

  constructor(
    readonly graph: JobGraph,
    readonly lanes: number,
    private readonly host: PlanHost = 'threads',
  ) {
    const isDistributed = (this.isDistributed = host === 'cluster');
    for (const node of graph.nodes) if (lanes > 1 && this.#spreads(node)) this.#spread.add(node.id);
    const hasLeaderStage = isDistributed && this.isSpread;
    const isLast = (node: GraphNode): boolean =>
      hasLeaderStage && node.kind === 'sink' && !node.sink.parallel;
    for (const node of graph.nodes) if (!isLast(node)) this.#place(node, 0);
    if (host === 'threads') this.#separateChains();
    const stages = Math.max(...this.#stages.values()) + 1;
    for (const node of graph.nodes) if (isLast(node)) this.#place(node, stages);
    const inLanes = Array.from({ length: this.isSpread ? lanes : 1 }, (_, lane) => ({ lane }));
    const tasks = Array.from({ length: stages }, (_, stage) => inLanes.map(({ lane }) => ({ lane, stage })))
      .flat()
      .filter((task) => this.nodesAt(task).length > 0);
    this.subtasks = isDistributed
      ? [...(hasLeaderStage ? [{ lane: 0, stage: stages }] : []), ...tasks]
      : inLanes;
  }

  /** Whether any lane but the first has a part of the job. */
  get isSpread(): boolean {
    return this.#spread.size > 0;
  }

  /** Two plans have the same fingerprint exactly when their lanes can work together. */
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

  nodesAt({ lane, stage }: Subtask): GraphNode[] {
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

  /** The most records that the task at the end of a route should get at once. */
  maxRecordsOf({ to }: Route): number {
    const steps = this.isDistributed ? [] : this.nodesAt({ lane: 0, stage: this.stageOf(to.id) });
    return Math.min(...steps.map((node) => (node.kind === 'step' && node.maxRecords) || Infinity));
  }

  /** Given the source instances that emit no watermark, returns them and the step instances that only they feed. */
  idleInstances(sources: readonly string[]): Set<string> {
    const idle = new Set(sources);
    // A source with no split in any lane may be about to end. The timers that then fire must not come late to a later step.
    for (const { id } of nodesOf(this.graph, 'source').filter(({ time }) => time)) {
      const instances = Array.from({ length: this.instancesOf(id) }, (_, lane) => instanceKey(id, lane));
      if (instances.every((instance) => idle.has(instance)))
        for (const instance of instances) idle.delete(instance);
    }
    for (const step of nodesOf(this.graph, 'step').filter(({ time }) => !time)) {
      const routes = this.routes.filter(({ to }) => to === step);
      for (let lane = 0; lane < this.instancesOf(step.id); lane++) {
        const senders = routes.flatMap((route) =>
          this.senders(route, lane).map((sender) => instanceKey(route.from, sender)),
        );
        if (senders.every((sender) => idle.has(sender))) idle.add(instanceKey(step.id, lane));
      }
    }
    return idle;
  }

  /** Whether a slow step must not be chained. Its task waits for it at each barrier, which would delay other sinks. */
  #wouldStallOthers(node: GraphNode): boolean {
    if (this.host !== 'threads' || node.kind !== 'step' || node.maxRecords === undefined) return false;
    return sinksAfter(this.graph, node.id).length < nodesOf(this.graph, 'sink').length;
  }

  /** Gives each group of chained nodes a stage of its own, in the order of the stages that they had. */
  #separateChains(): void {
    const chains = new Map(this.graph.nodes.map(({ id }) => [id, new Set([id])]));
    for (const { from, to } of this.routes.filter(({ isChained }) => isChained)) {
      const joined = new Set([...chains.get(from)!, ...chains.get(to.id)!]);
      for (const id of joined) chains.set(id, joined);
    }
    const distinct = [...new Set(chains.values())].map((chain) => [...chain]);
    distinct.sort((a, b) => this.stageOf(a[0]!) - this.stageOf(b[0]!));
    for (const [stage, chain] of distinct.entries()) for (const id of chain) this.#stages.set(id, stage);
  }

  #spreads(node: GraphNode): boolean {
    if (whySingle(this.graph, node)) return false;
    if (node.kind === 'source') return node.source.listSplits !== undefined;
    if (node.kind === 'sink' && !node.sink.parallel) return false;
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
    const mayChain = !this.#wouldStallOthers(to);
    const stage = Math.max(
      earliestStage,
      ...to.inputs.map(
        ({ from }, index) => this.stageOf(from) + (hows[index] === 'forward' && mayChain ? 0 : 1),
      ),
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

/** Names one instance of a node. */
export const instanceKey = (id: string, lane: number): string => `${lane}/${id}`;

/** Returns why a node that could run in parallel must stay on one thread, or undefined. */
export function whySingle(graph: JobGraph, node: GraphNode): string | undefined {
  if (node.kind === 'sink' || (node.kind === 'source' && !node.source.listSplits)) return undefined;
  if (node.kind === 'step' && node.isSingle) return 'has operatorState';
  // No thread would know whether the others are quiet too.
  if (node.kind === 'source' && (node.time?.advanceWhenQuietMs ?? Infinity) < Infinity)
    return 'has advanceWhenQuiet';
  // A worker does not outlive an attempt, so it cannot keep records for the next.
  if (node.kind === 'source' && node.source.canRewind === false) return 'cannot rewind';
  // Records that come together from several threads have lost their order.
  const assignsTime = [node, ...nodesAfter(graph, node.id)].some((it) => it.kind === 'step' && it.time);
  return assignsTime ? 'leads to assignTime' : undefined;
}

function wantedPartitioning(to: StepNode | SinkNode, { side, isRebalanced }: Edge): Partitioning {
  if (to.kind === 'step' && side === to.broadcastSide) return 'broadcast';
  if (to.kind === 'step' && to.selectors?.[side]) return 'hash';
  return isRebalanced ? 'round-robin' : 'forward';
}

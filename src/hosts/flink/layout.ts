import { nodesOf } from '../../runtime/graph.ts';
import type { Plan, Subtask } from '../../runtime/plan.ts';

// Each stage of a distributed plan is one Flink operator. If a sink uses the worker pool, one more operator follows the
// leader's, and its subtasks are the workers.

export interface FlinkOperator {
  readonly name: string;
  readonly parallelism: number;
  /** The operators that feed it. */
  readonly inputs: readonly number[];
}

export const leaderStageOf = (plan: Plan): number => plan.subtasks[0]!.stage!;

/** Encodes an operator's index and a subtask's index as one number. */
export const addressOf = ({ stage, lane }: Subtask): number => (stage! << 16) | lane;
export const operatorIndexOf = (address: number): number => address >> 16;

/** Returns the plan's subtasks, with the leader first, followed by those of the worker pool. */
export function flinkSubtasksOf(plan: Plan): Subtask[] {
  const poolSize = workerPoolSinks(plan).length > 0 ? plan.lanes - 1 : 0;
  const stage = leaderStageOf(plan) + 1;
  return [...plan.subtasks, ...Array.from({ length: poolSize }, (_, lane) => ({ lane, stage }))];
}

export function operatorsOf(plan: Plan): FlinkOperator[] {
  const subtasks = flinkSubtasksOf(plan);
  const count = Math.max(...subtasks.map(({ stage }) => stage!)) + 1;
  return Array.from({ length: count }, (_, stage) => ({
    name: nameOf(plan, stage),
    parallelism: subtasks.filter((subtask) => subtask.stage === stage).length,
    inputs: inputsOf(plan, stage),
  }));
}

function workerPoolSinks(plan: Plan): string[] {
  return nodesOf(plan.graph, 'sink').flatMap(({ id, sink }) => (sink.usesWorkers ? [id] : []));
}

function nameOf(plan: Plan, stage: number): string {
  if (stage > leaderStageOf(plan)) return `Files of ${workerPoolSinks(plan).join(', ')}`;
  const ids = plan.nodesAt({ lane: 0, stage }).map(({ id }) => id);
  return ids.length > 0 ? ids.join(', ') : 'Commits';
}

function inputsOf(plan: Plan, stage: number): number[] {
  if (stage > leaderStageOf(plan)) return [leaderStageOf(plan)];
  // Every operator feeds the leader, so that it gets each barrier last and Flink restarts all subtasks together.
  if (stage === leaderStageOf(plan)) return Array.from({ length: stage }, (_, earlier) => earlier);
  const routes = plan.routes.filter(({ to, isChained }) => !isChained && plan.stageOf(to.id) === stage);
  return [...new Set(routes.map(({ from }) => plan.stageOf(from)))];
}

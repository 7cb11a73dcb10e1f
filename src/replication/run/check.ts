import path from 'node:path';
import { mapConcurrently } from '../../base/concurrency.ts';
import { checkRules, type PlannedTarget } from '../routing/check-rules.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { isOnS3 } from '../../storage/open-store.ts';
import type { SavedState } from './saved-state.ts';
import type { Finding } from '../contracts/findings.ts';
import type { TableSink } from '../contracts/table-sink.ts';
import type { Pipeline } from './pipeline.ts';
import { ResumeCheck } from './resume-check.ts';
import { routedTo } from './table-scope.ts';
import { tableId } from '../../table/schema.ts';

export interface PipelineCheck {
  readonly findings: readonly Finding[];
  readonly targets: readonly PlannedTarget[];
}

export interface PipelineOccasion {
  readonly saved: SavedState | undefined;
  readonly hasRun?: boolean;
  readonly resync?: boolean;
  /** Whether the command is to go on without a table that is damaged, or is halted already. */
  readonly haltsTables?: boolean;
}

/**
 * Checks the source, the rules and the sink. It is less strict once the pipeline has run, as that may not have reached
 * the latest DDL.
 */
export async function checkPipeline(
  pipeline: Pipeline,
  state: ObjectStore,
  { saved, hasRun = saved !== undefined, resync = false, haltsTables = false }: PipelineOccasion,
): Promise<PipelineCheck> {
  const { source, rules, sink, policy, notices } = pipeline;
  const ofFile = notices.map((message): Finding => ({ severity: 'notice', message }));
  const { findings, schemas } = await source.check({ hasRun, resync });
  const { findings: ofRules, targets } = checkRules(rules, schemas, saved?.position.routing);
  const ofSink = await sink.check(
    targets.map(({ schema }) => schema),
    policy,
    !hasRun && !resync,
  );
  const isRefused = ofSink.some(({ severity }) => severity === 'error');
  const ofState = isRefused && !hasRun && !resync ? await freshStateFindings(pipeline, targets) : [];
  const halted = new Set(
    saved?.position.halted?.flatMap(({ name }) => routedTo(pipeline, name)).map(tableId),
  );
  const isLeftToRun = ({ halts }: Finding): boolean =>
    haltsTables && hasRun && !!halts && (halts.isDamage || halted.has(tableId(halts.table)));
  return {
    findings: [
      ...ofFile,
      ...findings,
      ...ofRules,
      ...ofState,
      ...ofSink.filter((it) => !isLeftToRun(it)),
      ...unusedS3Options(sink, state),
    ],
    targets,
  };
}

/** A table may differ from its source only because another state has written it, so that is said first. */
async function freshStateFindings(pipeline: Pipeline, targets: readonly PlannedTarget[]): Promise<Finding[]> {
  const check = new ResumeCheck(pipeline);
  const findings = await mapConcurrently(targets, ({ schema }) => check.check(schema, []));
  return findings.flat().filter(({ kind }) => kind === 'fresh-state');
}

export function unusedS3Options(sink: TableSink, state: ObjectStore): Finding[] {
  if (!sink.s3 || !path.isAbsolute(sink.warehouse?.locate() ?? '') || isOnS3(state.locate())) return [];
  const message =
    'sink.catalog.properties.s3.* has no effect, since neither the warehouse nor --state is at s3://.';
  return [{ severity: 'warning', message }];
}

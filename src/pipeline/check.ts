import { checkRules, type PlannedTarget } from '../cdc/routing/check-rules.ts';
import type { Finding } from '../cdc/schema.ts';
import { checkSource } from '../connectors/mysql/check/check.ts';
import { checkWarehouse } from '../connectors/paimon/check.ts';
import type { PaimonSinkOptions } from '../connectors/paimon/sink.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import type { SavedState } from './saved-state.ts';

export interface PipelineCheck {
  readonly findings: readonly Finding[];
  readonly targets: readonly PlannedTarget[];
}

export interface CheckOccasion {
  readonly saved: SavedState | undefined;
  readonly hasRun?: boolean;
  readonly resync?: boolean;
}

/** A pipeline that has run may be behind DDL, so the tables as they are now say less about it. */
export async function checkPipeline(
  { source, rules, sink, notices }: Pipeline,
  state: ObjectStore,
  { saved, hasRun = saved !== undefined, resync = false }: CheckOccasion,
): Promise<PipelineCheck> {
  const ofFile = notices.map((message): Finding => ({ severity: 'notice', message }));
  const { findings, schemas } = await checkSource(resync ? { ...source, startup: undefined } : source, {
    followsOn: hasRun,
  });
  const { findings: ofRules, targets } = checkRules(rules, schemas, saved?.position.routing);
  const ofSink = await checkWarehouse(
    sink,
    targets.map(({ schema }) => schema),
    !hasRun && !resync,
  );
  return {
    findings: [...ofFile, ...findings, ...ofRules, ...ofSink, ...unusedS3Options(sink, state)],
    targets,
  };
}

export function unusedS3Options({ warehouse, s3 }: PaimonSinkOptions, state: ObjectStore): Finding[] {
  if (!s3 || isOnS3(warehouse) || isOnS3(state.locate())) return [];
  const message =
    'sink.catalog.properties.s3.* has no effect, since neither the warehouse nor --state is at s3://.';
  return [{ severity: 'warning', message }];
}

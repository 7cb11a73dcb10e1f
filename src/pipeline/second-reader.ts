import type { Logger } from '../base/log.ts';
import type { TracedRows } from '../cdc/routing/traced-rows.ts';
import { type MySqlOptions, randomServerId } from '../connectors/mysql/options.ts';
import { stoppedBy } from '../operators/dead-letters.ts';
import { MAIN_SPLIT } from '../runtime/contracts/source.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import { type PipelinePosition, RoutedReader } from './routed-reader.ts';
import { SOURCE_ID } from './saved-state.ts';

export interface SecondReading {
  /** In place of the pipeline's own. */
  readonly source: MySqlOptions;
  readonly position: PipelinePosition | undefined;
  /** If it is given, the source begins as that of a run on this state would. */
  readonly state?: ObjectStore;
  readonly log: Logger;
  readonly signal?: AbortSignal;
  readonly trace?: (rows: TracedRows) => void;
}

/**
 * Opens the pipeline's source outside any run, for as long as `use` takes. It has a server id of its own, because
 * MySQL would otherwise end the dump of a pipeline that runs.
 */
export async function withSecondReader<Result>(
  pipeline: Pipeline,
  { source, position, state, log, signal, trace }: SecondReading,
  use: (reader: RoutedReader) => Promise<Result>,
): Promise<Result> {
  const ended = new AbortController();
  const from = 'archive' in source.from ? source.from : { ...source.from, serverId: randomServerId() };
  let reader: RoutedReader | undefined;
  try {
    reader = await RoutedReader.open(
      pipeline,
      { ...source, from },
      {
        job: pipeline.name,
        id: SOURCE_ID,
        log,
        instance: { index: 0, count: 1 },
        positions: new Map<string, PipelinePosition>(position ? [[MAIN_SPLIT, position]] : []),
        signal: AbortSignal.any(signal ? [signal, ended.signal] : [ended.signal]),
        untilCaughtUp: true,
        eventTime: false,
        maxRecords: Infinity,
        reject(bad) {
          throw stoppedBy(bad);
        },
      },
      state,
      trace,
    );
    return await use(reader);
  } finally {
    ended.abort();
    await reader?.close();
  }
}

import { defineJob, type Job } from '../api/job.ts';
import { unsupported } from '../base/errors.ts';
import { tableId, type TableName } from '../cdc/schema.ts';
import { type ChangeEvent, countRows } from '../cdc/table-event.ts';
import type { MySqlOptions, StartOver } from '../connectors/mysql/options.ts';
import { paimonSink } from '../connectors/paimon/sink.ts';
import { stateStore } from '../hosts/plan-run.ts';
import type { RunOptions } from '../hosts/run-options.ts';
import type { Source } from '../runtime/contracts/source.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import { InheritanceFile } from './inheritance-file.ts';
import { readResyncs, watchResyncs } from './requests.ts';
import { type PipelinePosition, RoutedReader } from './routed-reader.ts';
import { SINK_ID, SOURCE_ID } from './saved-state.ts';
import { routedTo } from './table-scope.ts';

/**
 * A pipeline is an ordinary job. The first attempt with a new `startOver` reads its tables again.
 */
export function pipelineJob(pipeline: Pipeline, state: ObjectStore, startOver?: StartOver): Job {
  const { name, source, sink } = pipeline;
  if (startOver && 'archive' in source.from)
    throw unsupported('--resync with binlog-archive', 'Only a server can be read again.');
  const options: MySqlOptions = {
    ...source,
    startOver,
    watchRequests: (report, signal) => watchResyncs(state, report, signal),
  };
  const changes: Source<ChangeEvent, PipelinePosition> = {
    ordered: true,
    countOf: countRows,
    async open(context) {
      const [reader, file] = [
        await RoutedReader.open(pipeline, options, context, state),
        new InheritanceFile(pipeline),
      ];
      return {
        tableWatch: reader.tableWatch,
        async read() {
          const batch = await reader.read();
          await file.write(reader.inherited);
          return batch;
        },
        close: () => reader.close(),
      };
    },
  };
  const isAskedFor = async (target: TableName): Promise<boolean> => {
    if (startOver && !startOver.tables) return true;
    const repairs = await readResyncs(state);
    return [...(startOver?.tables ?? []), ...repairs.flatMap(({ body }) => body)]
      .flatMap((table) => routedTo(pipeline, table))
      .some((table) => tableId(table) === tableId(target));
  };
  return defineJob(name, (job) =>
    job.from(SOURCE_ID, changes).to(SINK_ID, { ...paimonSink({ ...sink, isAskedFor }), countOf: countRows }),
  );
}

/** State on S3 is reached with the sink's S3 options. `state` is what the user gave. */
export function stateOptions(
  { sink }: Pipeline,
  state: string | undefined,
): Pick<RunOptions, 'state' | 's3'> {
  return { state, s3: isOnS3(state ?? '') ? sink.s3 : undefined };
}

export function pipelineState({ name, sink }: Pipeline, state: string | undefined): ObjectStore {
  return stateStore(name, state, sink.s3);
}

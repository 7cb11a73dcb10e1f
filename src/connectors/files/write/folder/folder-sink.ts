import type { Sink, SinkCommitter, SinkContext } from '../../../../runtime/contracts/sink.ts';
import { makeFolder, syncFolder } from '../../../../storage/disk.ts';
import { LocalStore } from '../../../../storage/local-store.ts';
import type { ObjectStore } from '../../../../storage/object-store.ts';
import type { Layout } from '../formats/encoding.ts';
import type { Roll, WriteSettings } from '../options.ts';
import { LineFileWriter, publishLineFile, type StagedFile } from './line-files.ts';
import { SpoolWriter, type StagedSpools } from './spool-writer.ts';
import { Staging } from './staging.ts';
import { takeOver } from './take-over.ts';

type Staged = StagedFile | StagedSpools;

/** The id of the last checkpoint that was committed. Version 2 adds the layout, so that inferred columns outlast a run. */
type Receipt = number | { readonly version: 2; readonly checkpointId: number; readonly layout: Layout };

export function folderSink<T>(target: ObjectStore, settings: WriteSettings<T>): Sink<T, Staged, Receipt> {
  const { layout, roll, partitionBy } = settings;
  const isLocal = target instanceof LocalStore;
  const isPlain = isLocal && layout.format === 'jsonl' && !layout.gzip && !roll && !partitionBy;
  return {
    parallel: true,
    async openWriter(context) {
      const { receipt = 0 } = context;
      const last = typeof receipt === 'number' ? { checkpointId: receipt, layout } : receipt;
      if (isLocal) await makeFolder(target.locate());
      // No writer gets records before all are open.
      if (context.instance.index === 0) await takeOver(target, context, last.checkpointId);
      if (isPlain) return new LineFileWriter(target.locate(), context);
      const columns =
        layout.columns ?? (last.layout.format === layout.format ? last.layout.columns : undefined);
      return new SpoolWriter(new Staging(target, context), { ...settings, layout: { ...layout, columns } });
    },
    openCommitter: (context) => committer(new Staging(target, context), context, roll),
  };
}

/** What is pending may have been staged under other options, so it takes both kinds. */
function committer(
  staging: Staging,
  context: SinkContext,
  roll: Roll | undefined,
): SinkCommitter<Staged, Receipt> {
  let mayHaveOpenParts = false;
  return {
    async commit({ checkpointId, staged }) {
      const spooled = staged.filter((it) => it.version === 2);
      if (spooled.length === 0) {
        const root = staging.target.locate();
        for (const file of staged as StagedFile[]) await publishLineFile(root, file);
        await syncFolder(root);
        return checkpointId;
      }
      mayHaveOpenParts = roll !== undefined;
      await (await import('./publish.ts')).commitSpools(staging, context, checkpointId, spooled, roll);
      return { version: 2, checkpointId, layout: spooled[0]!.layout };
    },
    async close() {
      if (!mayHaveOpenParts) return;
      const ledger = await staging.load();
      // Otherwise the parts are those of another run.
      if (ledger.attempt === context.attempt)
        await (await import('./publish.ts')).publishAll(staging, ledger);
    },
  };
}

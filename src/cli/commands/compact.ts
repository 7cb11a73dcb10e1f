import { formatCount } from '../../base/format.ts';
import { stderrLogger } from '../../base/log.ts';
import { OpenTable } from '../../connectors/iceberg/open-table.ts';
import { compactTable as compactIceberg } from '../../connectors/iceberg/upkeep/full-compaction.ts';
import { compactTable } from '../../connectors/paimon/upkeep/full-compaction.ts';
import { type TableSize } from '../../lake/compaction-choice.ts';
import { KeyCacheBudget } from '../../lake/key-lookup.ts';
import { EXIT_CODES, stopSignal } from '../exit.ts';
import { openTable } from '../open-table.ts';

export default async function compact(tableDir: string, flags: { readonly table?: string }): Promise<void> {
  const found = await openTable(tableDir, flags.table);
  const signal = stopSignal('Stopping. The compactions that have finished are kept.');
  try {
    const { before, after, hasChanged } = await (found.format === 'paimon'
      ? compactTable(found.folder, found.schema, signal, stderrLogger)
      : compactIceberg(new OpenTable(found.name, found.table, new KeyCacheBudget()), signal, stderrLogger));
    stderrLogger.info(
      hasChanged
        ? `Compacted ${described(before)} into ${described(after)}. The old files go when their snapshots expire.`
        : `Nothing to compact in ${described(after)}.`,
    );
  } catch (error) {
    if (error !== signal.reason) throw error;
    process.exitCode = EXIT_CODES.interrupted;
  }
}

function described({ files, bytes, records }: TableSize): string {
  return `${formatCount(files, 'file')} (${formatCount(records, 'record')}, ${(bytes / 2 ** 20).toFixed(1)} MB)`;
}

import { groupBy, sumOf } from '../../../base/collections.ts';
import type { Logger } from '../../../base/log.ts';
import type { CompactionResult, TableSize } from '../../../lake/compaction-choice.ts';
import { refuseDuringPurge } from '../../../lake/lease.ts';
import { lastSequenceOf } from '../files/data-files.ts';
import { pathsOf } from '../files/delete-files.ts';
import { runNameOf } from '../files/rewrite.ts';
import { type ContentFile, partitionId } from '../format/manifests.ts';
import { currentSchema, currentSnapshot, type Metadata, type Schema } from '../format/metadata.ts';
import type { Contents } from '../format/table-folder.ts';
import type { OpenTable } from '../open-table.ts';
import { settingsOf } from '../settings.ts';
import { Compactor } from './compactor.ts';
import { PURGE_LEASE } from './leases.ts';

/** Merges each partition into one sorted run without deleted rows or dropped columns. Files that are committed meanwhile stay as they are. */
export async function compactTable(
  table: OpenTable,
  signal: AbortSignal,
  log: Logger,
  isPurge = false,
): Promise<CompactionResult> {
  if (!isPurge) await refuseDuringPurge(table.store, PURGE_LEASE);
  const { metadata } = (await table.catalog.load())!;
  const before = await contentsOf(table);
  const withDeletes = new Set(before.deletes.map(partitionId));
  const dropped = droppedFieldIds(metadata);
  // Another engine's file need not have metrics of all its columns.
  const mayHaveDropped = (file: ContentFile): boolean =>
    lastSequenceOf(file) === undefined
      ? dropped.size > 0
      : !!file.value_counts?.some(({ key }) => dropped.has(key));
  const due = [...groupBy(before.data, partitionId)].flatMap(([partition, files]) =>
    withDeletes.has(partition) ||
    new Set(files.map(({ data_file }) => runNameOf(data_file))).size > 1 ||
    files.some(({ data_file }) => mayHaveDropped(data_file))
      ? files
      : [],
  );
  const compactor = new Compactor(table, log, undefined, isPurge);
  let hasChanged = false;
  while (await compactor.round(settingsOf(metadata.properties), signal, pathsOf(due))) hasChanged = true;
  // What another process has merged meanwhile can still hold rows that were deleted during its merge.
  if (isPurge && compactor.mergedFiles < due.length) await compactTable(table, signal, log, true);
  return { before: sizeOf(before), after: sizeOf(await contentsOf(table)), hasChanged };
}

function droppedFieldIds(metadata: Metadata): Set<number> {
  const idsOf = ({ fields }: Schema): number[] =>
    fields.flatMap(({ id, type }) =>
      typeof type === 'object' && 'element-id' in type ? [id, type['element-id']] : [id],
    );
  const current = new Set(idsOf(currentSchema(metadata)));
  return new Set(metadata.schemas.flatMap(idsOf).filter((id) => !current.has(id)));
}

async function contentsOf(table: OpenTable): Promise<Contents> {
  const { metadata } = (await table.catalog.load())!;
  return table.cacheFor(metadata).folder.contentsOf(currentSnapshot(metadata), metadata);
}

function sizeOf({ data, deletes }: Contents): TableSize {
  const files = [...data, ...deletes].map(({ data_file }) => data_file);
  return {
    files: files.length,
    bytes: sumOf(files, (it) => it.file_size_in_bytes),
    records: sumOf(files, (it) => it.record_count),
  };
}

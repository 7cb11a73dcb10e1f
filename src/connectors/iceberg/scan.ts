import { type CheckpointRecord, recordedTable } from '../../lake/checkpoint-record.ts';
import { PositionsByFile } from '../../lake/positions.ts';
import type { ScanChoice, ScanFile, TableScan } from '../../lake/table-scan.ts';
import type { RawValue } from '../../table/column-vector.ts';
import type { TableName } from '../../table/schema.ts';
import { type CatalogTable, loadExisting } from './catalog/catalog.ts';
import { changesRows } from './commit/ownership.ts';
import { DeletedRows } from './files/delete-files.ts';
import { boundOf, type Entry, partitionId } from './format/manifests.ts';
import { ancestry, currentSnapshot, type Metadata, OWN, type Snapshot } from './format/metadata.ts';
import { type Contents, NO_CONTENTS, TableFolder, unreadable } from './format/table-folder.ts';
import { decodeBound } from './format/types.ts';
import { tagsOf } from './table-reader.ts';
import { shapeOf, targetOf } from './table-schema.ts';

export async function scanTable(
  table: CatalogTable,
  name: TableName,
  { tag, records }: ScanChoice,
): Promise<TableScan | undefined> {
  const { metadata } = (await loadExisting(table)) ?? {};
  if (!metadata) return undefined;
  const tagged = tagsOf(metadata).find((it) => it.name === tag)?.snapshot;
  const record = tagged
    ? undefined
    : records.find(({ state }) => state !== undefined && state === metadata.properties?.[OWN.stateId]);
  const snapshot = tagged ?? snapshotAsOf(metadata, record);
  const isCurrent = !tagged && (!snapshot || snapshot === currentSnapshot(metadata));
  const schemaId = (record && recordedTable(record, name)?.schema) ?? snapshot?.['schema-id'];
  const schema = isCurrent ? undefined : metadata.schemas.find((it) => it['schema-id'] === schemaId);
  const { columns } = targetOf(name, shapeOf(metadata, schema));
  const folder = new TableFolder(table.store, metadata.location);
  const entries = new Map<ScanFile, Entry>();
  let contents: Contents = NO_CONTENTS;

  const scanFile = (entry: Entry): ScanFile => {
    const { file_path, file_format, file_size_in_bytes, record_count, lower_bounds, upper_bounds } =
      entry.data_file;
    if (file_format.toUpperCase() !== 'PARQUET') throw unreadable(`The file format ${file_format}`);
    return {
      key: folder.keyOf(file_path),
      size: Number(file_size_in_bytes),
      rowCount: Number(record_count),
      columns,
      boundsOf(index) {
        const { id, type } = columns[index]!;
        const decoded = (bound: Buffer | undefined): RawValue => (bound ? decodeBound(bound, type) : null);
        return { type, min: decoded(boundOf(lower_bounds, id)), max: decoded(boundOf(upper_bounds, id)) };
      },
    };
  };
  return {
    store: table.store,
    columns,
    isOfTag: tagged !== undefined,
    record,
    key: [],
    async files() {
      contents = await folder.contentsOf(snapshot, metadata);
      for (const entry of contents.data) entries.set(scanFile(entry), entry);
      return [...entries.keys()];
    },
    async deletedRows(files) {
      const data = files.map((file) => entries.get(file)!);
      const partitions = new Set(data.map(partitionId));
      const deletes = contents.deletes.filter((entry) => partitions.has(partitionId(entry)));
      const byPath = await new DeletedRows().read(folder, { ...contents, data, deletes });
      return new PositionsByFile(Array.from(byPath, ([path, positions]) => [folder.keyOf(path), positions]));
    },
  };
}

/** The newest snapshot with the rows of the recorded checkpoint. Undefined if the table had none by then. */
function snapshotAsOf(metadata: Metadata, record: CheckpointRecord | undefined): Snapshot | undefined {
  const history = [...ancestry(metadata)];
  let [chosen]: (Snapshot | undefined)[] = history;
  for (const [index, snapshot] of history.entries()) {
    if (!changesRows(snapshot)) continue;
    const isLater =
      record &&
      snapshot.summary[OWN.stateId] === record.state &&
      Number(snapshot.summary[OWN.checkpoint]) > record.checkpoint;
    if (!isLater) break;
    // If its parent has expired, the record is a stale one that a crash has left.
    chosen = history[index + 1] ?? (snapshot['parent-snapshot-id'] ? history[0] : undefined);
  }
  return chosen;
}

import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { type CheckpointRecord, recordedTable } from '../../../lake/checkpoint-record.ts';
import { PositionsByFile } from '../../../lake/positions.ts';
import type { MergeRole, ScanChoice, ScanFile, TableScan } from '../../../lake/table-scan.ts';
import type { TableName } from '../../../table/schema.ts';
import { holds } from '../../../table/types.ts';
import { type ManifestEntry, nameOf } from '../format/manifests.ts';
import {
  changesRows,
  isOfState,
  isSet,
  RECORD_FIELDS,
  type SchemaFile,
  type Snapshot,
  trimmedKey,
} from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { decodeStoredValue } from '../format/stored-row.ts';
import { type TableFolder, unreadable } from '../format/table-folder.ts';
import { tagsOf } from '../format/tags.ts';
import { describeType, parseType } from '../format/types.ts';
import { DELETION_VECTORS } from '../options.ts';
import { requireReadable, type TableFiles } from './table-files.ts';
import { TableReader } from './table-reader.ts';

const [SEQUENCE, KIND] = RECORD_FIELDS.map(({ name, type }) => ({ name, type }));

interface Chosen extends Pick<TableScan, 'isOfTag' | 'record'> {
  readonly snapshot: Snapshot | undefined;
  readonly schema: SchemaFile;
}

export async function scanTable(
  folder: TableFolder,
  name: TableName,
  choice: ScanChoice,
): Promise<TableScan | undefined> {
  const chosen = await choose(folder, name, choice);
  if (!chosen) return undefined;
  const { snapshot, schema, isOfTag, record } = chosen;
  const reader = new TableReader(folder, schema);
  const entries = new Map<ScanFile, ManifestEntry>();
  return {
    store: folder.store,
    columns: reader.columns,
    isOfTag,
    record,
    key: trimmedKey(schema).map((key) => schema.fields.findIndex((field) => field.name === key)),
    async files() {
      const shards = snapshot ? await reader.shards(snapshot) : [];
      const roles = new Map(shards.flatMap((shard, group) => mergeRoles(reader.files, shard, group)));
      return mapConcurrently(shards.flat(), async (entry) => {
        const file = scanFile(schema, await reader.files.schemaOf(entry), entry, roles.get(entry));
        entries.set(file, entry);
        return file;
      });
    },
    async deletedRows(files) {
      const byName = await reader.deletedRows(
        snapshot!,
        files.map((file) => entries.get(file)!),
      );
      const withVectors = files.filter((file) => byName.has(nameOf(entries.get(file)!)));
      return new PositionsByFile(
        withVectors.map((file) => [file.key, byName.of(nameOf(entries.get(file)!))]),
      );
    },
  };
}

async function choose(
  folder: TableFolder,
  name: TableName,
  { tag, records }: ScanChoice,
): Promise<Chosen | undefined> {
  const { snapshot: latest, schema } = await folder.current();
  if (!schema) return undefined;
  const tagged =
    tag === undefined ? undefined : (await tagsOf(folder)).find((it) => it.name === tag)?.snapshot;
  if (tagged)
    return {
      snapshot: tagged,
      schema: await folder.schema(tagged.schemaId),
      isOfTag: true,
      record: undefined,
    };
  let snapshot = latest;
  let record: CheckpointRecord | undefined;
  // Compactions are passed over, so the result is the most compact snapshot with the recorded rows.
  for (let at = latest; at; at = await folder.snapshot(at.id - 1)) {
    if (!changesRows(at)) continue;
    const write = at;
    record ??= records.find(({ state }) => state !== undefined && isOfState(write, state));
    if (!record || !isOfState(write, record.state!) || write.commitIdentifier <= record.checkpoint) break;
    // If the snapshot before has expired, the record is a stale one that a crash has left.
    snapshot = write.id === 1 ? undefined : ((await folder.snapshot(write.id - 1)) ?? latest);
  }
  record ??= records.find((it) => recordedTable(it, name));
  if (!snapshot || snapshot === latest) return { snapshot, schema, isOfTag: false, record };
  const schemaId = Math.max(snapshot.schemaId, recordedTable(record!, name)?.schema ?? 0);
  return { snapshot, schema: await folder.schema(schemaId), isOfTag: false, record };
}

/** For those files of a shard that cannot be read as they are. */
function mergeRoles(
  files: TableFiles,
  shard: readonly ManifestEntry[],
  group: number,
): [ManifestEntry, MergeRole][] {
  if (files.schema.primaryKeys.length === 0) return [];
  const topLevel = Math.max(...groupBy(shard, ({ _FILE }) => _FILE._LEVEL).keys());
  // Above level 0, deletion vectors leave each key in one file.
  const isMerged = isSet(files.schema, DELETION_VECTORS) && shard.every(({ _FILE }) => _FILE._LEVEL > 0);
  return files.inKeyOrder(shard).flatMap(({ entry, isApart }) => {
    const { _LEVEL, _DELETE_ROW_COUNT } = entry._FILE;
    if ((isApart || isMerged) && _DELETE_ROW_COUNT === 0n) return [];
    return [
      [entry, { group, mayReplace: _LEVEL === 0 || _LEVEL < topLevel, sequence: SEQUENCE!, kind: KIND! }],
    ];
  });
}

function scanFile(
  schema: SchemaFile,
  written: SchemaFile,
  entry: ManifestEntry,
  merge: MergeRole | undefined,
): ScanFile {
  const { _FILE_SIZE, _ROW_COUNT, _KEY_STATS, _VALUE_STATS, _VALUE_STATS_COLS } = requireReadable(entry);
  const partitioning = new Partitioning(written);
  const columns = schema.fields.map(({ id, name, type }) => {
    const field = written.fields.find((it) => it.id === id);
    const [from, to] = [field && parseType(field.type), parseType(type)!];
    if (!field || (from && holds(to, from))) return field && { name: field.name, type: from! };
    throw unreadable(
      `The change of column ${name} from ${describeType(field.type)} to ${describeType(type)}`,
    );
  });
  return {
    key: partitioning.keyOf(entry),
    size: Number(_FILE_SIZE),
    rowCount: Number(_ROW_COUNT),
    columns,
    merge,
    boundsOf(index) {
      const { name, type } = columns[index] ?? {};
      if (name === undefined || !type) return undefined;
      if (written.partitionKeys.includes(name)) {
        const value = partitioning.valuesOf(entry._PARTITION)[written.partitionKeys.indexOf(name)]!;
        return { type, min: value, max: value };
      }
      const isKey = written.primaryKeys.includes(name);
      // A record that no filter on its values lets through may still replace one that it does.
      if (merge?.mayReplace && !isKey) return undefined;
      const names = isKey
        ? trimmedKey(written)
        : (_VALUE_STATS_COLS ?? written.fields.map((field) => field.name));
      const { _MIN_VALUES, _MAX_VALUES } = isKey ? _KEY_STATS : _VALUE_STATS;
      const place = names.indexOf(name);
      if (place < 0) return undefined;
      return {
        type,
        min: decodeStoredValue(_MIN_VALUES, place, type),
        max: decodeStoredValue(_MAX_VALUES, place, type),
      };
    },
  };
}

import { TailraceError } from '../../../base/errors.ts';
import type { Column } from '../../../cdc/schema.ts';
import { ADD, type ManifestEntry } from '../format/manifests.ts';
import { optionsOf, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import { unreadable } from '../format/refusals.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { CHANGELOG_PRODUCER } from '../options.ts';
import { type Cell, displayValue } from './display.ts';
import { FileLoader } from './file-loader.ts';
import { type FileRecords, mergeRuns, ROWS_PER_BATCH } from './merge.ts';
import { compareRows, compareValues, type Value } from './values.ts';

export interface Change {
  readonly snapshot: number;
  /** One of the row kinds of a `ChangeBatch`. */
  readonly kind: number;
  readonly row: readonly Cell[];
}

/** Options that decide which rows a table has, with the only value that we read. Undefined is "not set". */
const READABLE = new Map([
  ['deletion-vectors.enabled', 'false'],
  ['merge-engine', 'deduplicate'],
  ['file.format', 'parquet'],
  ['manifest.format', 'avro'],
  ['ignore-delete', 'false'],
  ['deduplicate.ignore-delete', 'false'],
  ['data-evolution.enabled', 'false'],
  ['chain-table.enabled', 'false'],
  ['pk-clustering-override', 'false'],
  ['sequence.field', undefined],
  ['data-file.path-directory', undefined],
  ['scan.fallback-branch', undefined],
]);

/** Reads a table as it is now, or as it was at one snapshot. Rows come in batches. */
export class TableReader {
  readonly #files: FileLoader;

  private constructor(
    private readonly folder: TableFolder,
    private readonly schema: SchemaFile,
    private readonly chosen: Snapshot | undefined,
  ) {
    const options = optionsOf(schema);
    for (const [name, readable] of READABLE) {
      const value = options.get(name);
      if (value && value.toLowerCase() !== readable) throw unreadable(`The table option ${name} = ${value}`);
    }
    if (options.get('bucket') === '-2') throw unreadable('The table option bucket = -2 (postponed buckets)');
    this.#files = new FileLoader(folder, schema);
  }

  /** Undefined if the folder holds no table. */
  static async open(folder: TableFolder, snapshotId?: number): Promise<TableReader | undefined> {
    const schema = await folder.latestSchema();
    if (!schema) return undefined;
    if (snapshotId === undefined) return new TableReader(folder, schema, undefined);
    const snapshot = await requireSnapshot(folder, snapshotId);
    return new TableReader(folder, await folder.schema(snapshot.schemaId), snapshot);
  }

  get columns(): readonly Column[] {
    return this.#files.columns;
  }

  /** Whether `changes` lacks old values, and has only a key's last change of each flush. */
  get hasPartialChanges(): boolean {
    return this.#hasKey && !this.#hasChangelog;
  }

  get #hasKey(): boolean {
    return this.schema.primaryKeys.length > 0;
  }

  get #hasChangelog(): boolean {
    return (optionsOf(this.schema).get(CHANGELOG_PRODUCER)?.toLowerCase() ?? 'none') !== 'none';
  }

  /** Partition by partition, and in key order within each. */
  async *rows(): AsyncGenerator<Cell[][]> {
    const snapshot = this.chosen ?? (await this.folder.latestSnapshot());
    for (const entries of this.#byPartition(snapshot ? await this.folder.liveFiles(snapshot) : [])) {
      for await (const rows of this.#hasKey ? this.#merged(entries) : this.#appended(entries)) {
        yield rows.map((row) => this.#display(row));
      }
    }
  }

  /** The changes of the chosen snapshot, or else of all that the table still has, oldest first. */
  async *changes(): AsyncGenerator<Change[]> {
    for (const id of this.chosen ? [this.chosen.id] : await this.folder.snapshotIds()) {
      yield* this.#changesOf(await requireSnapshot(this.folder, id));
    }
  }

  #merged(entries: readonly ManifestEntry[]): AsyncGenerator<Value[][]> {
    return mergeRuns(
      entries.map((entry) => ({
        bucket: entry._BUCKET,
        firstKey: this.#files.firstKey(entry),
        load: () => this.#files.load(entry),
      })),
    );
  }

  async *#appended(entries: readonly ManifestEntry[]): AsyncGenerator<Value[][]> {
    for (const entry of entries) {
      const records = await this.#files.load(entry);
      for (let start = 0; start < records.length; start += ROWS_PER_BATCH) {
        const length = Math.min(ROWS_PER_BATCH, records.length - start);
        yield Array.from({ length }, (_, offset) => records.row(start + offset));
      }
    }
  }

  async *#changesOf(snapshot: Snapshot): AsyncGenerator<Change[]> {
    const delta =
      snapshot.commitKind === 'APPEND' && !this.#hasChangelog ? snapshot.deltaManifestList : undefined;
    const list = snapshot.changelogManifestList ?? delta;
    if (!list) return;
    const entries = await this.folder.entries(await this.folder.manifestList(list));
    for (const partition of this.#byPartition(entries.filter(({ _KIND }) => _KIND === ADD))) {
      for (const group of overlappingSequences(partition)) {
        const changes = await this.#inSequence(group);
        for (let start = 0; start < changes.length; start += ROWS_PER_BATCH) {
          yield changes.slice(start, start + ROWS_PER_BATCH).map(({ records, index }) => ({
            snapshot: snapshot.id,
            kind: records.kind(index),
            row: this.#display(records.row(index)),
          }));
        }
      }
    }
  }

  async #inSequence(entries: readonly ManifestEntry[]): Promise<{ records: FileRecords; index: number }[]> {
    const changes = [];
    for (const entry of entries) {
      const records = await this.#files.load(entry);
      for (let index = 0; index < records.length; index++) changes.push({ records, index });
    }
    return changes.sort((a, b) => compareValues(a.records.sequence(a.index), b.records.sequence(b.index)));
  }

  #byPartition(entries: readonly ManifestEntry[]): ManifestEntry[][] {
    const partitions = new Map<string, ManifestEntry[]>();
    for (const entry of entries) {
      const id = entry._PARTITION.toString('hex');
      if (!partitions.has(id)) partitions.set(id, []);
      partitions.get(id)!.push(entry);
    }
    const valuesOf = ([first]: ManifestEntry[]): Value[] => this.#files.partition(first!);
    return [...partitions.values()].sort((a, b) => compareRows(valuesOf(a), valuesOf(b)));
  }

  #display(row: readonly Value[]): Cell[] {
    return this.columns.map(({ type }, index) => displayValue(row[index]!, type));
  }
}

/** Groups files that must be read together to put their changes in order. For our files, a group is a flush. */
function overlappingSequences(entries: readonly ManifestEntry[]): ManifestEntry[][] {
  const groups: ManifestEntry[][] = [];
  let end: bigint | undefined;
  const first = ({ _FILE }: ManifestEntry): bigint => _FILE._MIN_SEQUENCE_NUMBER;
  for (const entry of entries.toSorted((a, b) => compareValues(first(a), first(b)))) {
    if (end === undefined || first(entry) > end) groups.push([]);
    groups.at(-1)!.push(entry);
    if (end === undefined || entry._FILE._MAX_SEQUENCE_NUMBER > end) end = entry._FILE._MAX_SEQUENCE_NUMBER;
  }
  return groups;
}

async function requireSnapshot(folder: TableFolder, id: number): Promise<Snapshot> {
  const snapshot = await folder.snapshot(id);
  if (snapshot) return snapshot;
  const ids = await folder.snapshotIds();
  const remedy = ids.length > 0 ? `Choose one from ${ids[0]} to ${ids.at(-1)}.` : 'It has none yet.';
  throw new TailraceError('config', `The table at ${folder.store.locate()} has no snapshot ${id}. ${remedy}`);
}

import {
  readParquet,
  type RowRange,
  type Slice,
  type WantedColumn,
} from '../../../formats/parquet/file-reader.ts';
import { type Positions, type PositionsByFile, rowsAt } from '../../../lake/positions.ts';
import { ChangeBatch, INSERT, KIND_TYPE } from '../../../table/change-batch.ts';
import { ColumnVector, type RawValue } from '../../../table/column-vector.ts';
import { type Block, BlockBuilder, type Run, underSchema } from '../../../table/runs/block.ts';
import { compareRows } from '../../../table/runs/row-order.ts';
import type { TableName } from '../../../table/schema.ts';
import type { TargetSchema } from '../../../table/target-schema.ts';
import { inSequenceOrder, type ManifestEntry, nameOf } from '../format/manifests.ts';
import { RECORD_FIELDS, type SchemaFile, trimmedKey, typesOf } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { decodeStoredRow } from '../format/stored-row.ts';
import { type TableFolder, unreadable } from '../format/table-folder.ts';
import { describeType, parseType } from '../format/types.ts';
import { targetOf } from '../table-schema.ts';

/** Chosen rows that are closer than this are read together, since they mostly share their pages. */
const BRIDGED_ROWS = 4096;

interface FileChoice {
  /** The schema of a file that is only staged. */
  readonly written?: SchemaFile;
  /** The rows to leave out, or else the only ones to read. */
  readonly deleted?: Positions;
  readonly only?: Positions;
}

/** Reads a table's data and changelog files as rows of one schema, whichever schema each was written under. */
export class TableFiles {
  readonly target: TargetSchema;
  readonly partitioning: Partitioning;
  readonly #schemas: Map<number, SchemaFile>;

  /** Files may have the ids of `unpublished` schemas, which the table need not have yet. */
  constructor(
    readonly folder: TableFolder,
    readonly schema: SchemaFile,
    readonly unpublished: readonly SchemaFile[] = [],
  ) {
    this.#schemas = new Map(unpublished.map((it) => [it.id, it]));
    this.target = readableTarget(folder.name, schema);
    this.partitioning = new Partitioning(schema);
  }

  /** A file's first and last key, with the values of its partition in their places. */
  keyRange({ _PARTITION, _FILE }: ManifestEntry): [first: RawValue[], last: RawValue[]] {
    const { primaryKeys, partitionKeys } = this.schema;
    const trimmed = trimmedKey(this.schema);
    const types = typesOf(this.schema, trimmed);
    const [names, partition] = [[...trimmed, ...partitionKeys], this.partitioning.valuesOf(_PARTITION)];
    const whole = (stored: Buffer): RawValue[] => {
      const values = [...decodeStoredRow(stored, types), ...partition];
      return primaryKeys.map((key) => values[names.indexOf(key)]!);
    };
    return [whole(_FILE._MIN_KEY), whole(_FILE._MAX_KEY)];
  }

  /** Files by their first keys, each with whether its keys are apart from those of all the others. */
  inKeyOrder(entries: readonly ManifestEntry[]): { entry: ManifestEntry; isApart: boolean }[] {
    const ranges = entries
      .map((entry) => ({ entry, range: this.keyRange(entry) }))
      .sort((a, b) => compareRows(a.range[0], b.range[0]));
    let reach: RawValue[] | undefined;
    return ranges.map(({ entry, range }, index) => {
      const next = ranges[index + 1]?.range[0];
      const overlaps =
        (reach && compareRows(range[0], reach) <= 0) || (next && compareRows(next, range[1]) <= 0);
      if (!reach || compareRows(range[1], reach) > 0) reach = range[1];
      return { entry, isApart: !overlaps };
    });
  }

  runOf(entry: ManifestEntry, choice?: FileChoice): Run {
    return { firstKey: this.keyRange(entry)[0], blocks: () => this.blocksOf(entry, choice) };
  }

  runsOf(entries: readonly ManifestEntry[], deleted: PositionsByFile): Run[] {
    return entries.map((entry) => this.runOf(entry, { deleted: deleted.get(nameOf(entry)) }));
  }

  async *oneByOne(entries: readonly ManifestEntry[], deleted?: PositionsByFile): AsyncGenerator<Block, void> {
    for (const entry of entries) yield* this.blocksOf(entry, { deleted: deleted?.get(nameOf(entry)) });
  }

  async *blocksOf(entry: ManifestEntry, choice: FileChoice = {}): AsyncGenerator<Block, void> {
    const { target } = this;
    const { deleted, only, written = await this.schemaOf(entry) } = choice;
    // Names change and are reused; only the id of a field lasts.
    const wanted = written.fields.filter(({ id }) => target.columns.some((field) => field.id === id));
    const primaryKeys = written.primaryKeys.filter((key) => wanted.some(({ name }) => name === key));
    const stored = readableTarget(target, { ...written, fields: wanted, primaryKeys });
    const hasKey = written.primaryKeys.length > 0;
    const columns = [...(hasKey ? RECORD_FIELDS : []), ...stored.columns].map(({ name, type }) => ({
      name,
      type,
    }));
    const isKept = only ? (at: number) => only.has(at) : deleted && ((at: number) => !deleted.has(at));
    const first = Number(entry._FILE._MIN_SEQUENCE_NUMBER);
    for await (const slice of this.#read(entry, written, columns, only?.ranges(BRIDGED_ROWS))) {
      const { start, length, vectors, readAhead } = slice;
      const sequences = hasKey
        ? numbersOf(vectors[0]!)
        : new Float64Array(length).map((_, row) => first + start + row);
      const rows = new ChangeBatch(
        stored,
        hasKey ? vectors.slice(1) : [ColumnVector.repeating(KIND_TYPE, INSERT, length), ...vectors],
      );
      const block = { rows, sequences, readAhead };
      const kept = isKept ? rowsAt(block, start, isKept) : block;
      if (kept) yield { ...kept, rows: underSchema(kept.rows, stored, target) };
    }
  }

  /** The columns of the key, without those of the partition. */
  async *keysOf(entry: ManifestEntry, ranges?: readonly RowRange[]): AsyncGenerator<Slice, void> {
    const written = await this.schemaOf(entry);
    const types = typesOf(this.schema, trimmedKey(this.schema));
    const columns = trimmedKey(written).map((name, place) => ({ name, type: types[place]! }));
    yield* this.#read(entry, written, columns, ranges);
  }

  /** The one that the file was written under. */
  async schemaOf({ _FILE }: ManifestEntry): Promise<SchemaFile> {
    const id = Number(_FILE._SCHEMA_ID);
    if (!this.#schemas.has(id)) this.#schemas.set(id, await this.folder.schema(id));
    return this.#schemas.get(id)!;
  }

  async *#read(
    entry: ManifestEntry,
    written: SchemaFile,
    columns: readonly WantedColumn[],
    ranges: readonly RowRange[] | undefined,
  ): AsyncGenerator<Slice, void> {
    const { folder } = this;
    const { _FILE_SIZE, _ROW_COUNT } = requireReadable(entry);
    const key = new Partitioning(written).keyOf(entry);
    const file = {
      size: Number(_FILE_SIZE),
      rowCount: Number(_ROW_COUNT),
      read: (start: number, end: number) => folder.loadRange(key, { start, end }),
      refuseCodec: (codec: string) => unreadable(`A data file compressed with ${codec}`),
    };
    try {
      yield* readParquet(file, columns, ranges);
    } catch (error) {
      throw folder.explain(key, error);
    }
  }
}

function readableTarget(table: TableName, schema: SchemaFile): TargetSchema {
  const unknown = schema.fields.find(({ type }) => !parseType(type));
  if (unknown) throw unreadable(`The type ${describeType(unknown.type)} of column ${unknown.name}`);
  return targetOf(table, schema);
}

export function requireReadable({ _FILE }: ManifestEntry): ManifestEntry['_FILE'] {
  const { _FILE_NAME, _EXTERNAL_PATH, _MAX_SEQUENCE_NUMBER } = _FILE;
  if (_EXTERNAL_PATH) throw unreadable(`A data file outside its table (${_EXTERNAL_PATH})`);
  if (!_FILE_NAME.endsWith('.parquet')) throw unreadable(`The file format ${_FILE_NAME.split('.').at(-1)}`);
  if (_MAX_SEQUENCE_NUMBER >= 2 ** 52) throw unreadable('A sequence number above 2^52');
  return _FILE;
}

function numbersOf({ words, length }: ColumnVector): Float64Array {
  const numbers = new Float64Array(length);
  for (let row = 0; row < length; row++)
    numbers[row] = words[2 * row + 1]! * 2 ** 32 + (words[2 * row]! >>> 0);
  return numbers;
}

const BLOCK_ROWS = 4096;

/**
 * The changes in files of ours, in the order in which the sink got them. One sequence runs through all buckets and
 * partitions, and only the files of one flush overlap in it, so no more than a write buffer is in memory.
 */
export async function* inArrivalOrder(
  files: TableFiles,
  entries: readonly ManifestEntry[],
): AsyncGenerator<Block, void> {
  for (const { first, last, entries: ofFlush } of flushesOf(entries)) {
    const blocks: Block[] = [];
    const blockAt = new Int32Array(last - first + 1).fill(-1);
    const rowAt = new Int32Array(blockAt.length);
    for (const entry of ofFlush) {
      for await (const block of files.blocksOf(entry)) {
        block.sequences.forEach((sequence, row) => {
          blockAt[sequence - first] = blocks.length;
          rowAt[sequence - first] = row;
        });
        blocks.push(block);
      }
    }
    for (let start = 0; start < blockAt.length; start += BLOCK_ROWS) {
      const builder = new BlockBuilder();
      for (let at = start; at < Math.min(start + BLOCK_ROWS, blockAt.length); at++)
        if (blockAt[at]! >= 0) builder.add(blocks[blockAt[at]!]!, rowAt[at]!);
      if (builder.length > 0) yield builder.build();
    }
  }
}

interface Flush {
  readonly first: number;
  last: number;
  readonly entries: ManifestEntry[];
}

function flushesOf(entries: readonly ManifestEntry[]): Flush[] {
  const flushes: Flush[] = [];
  for (const entry of inSequenceOrder(entries)) {
    const first = Number(entry._FILE._MIN_SEQUENCE_NUMBER);
    const last = Number(entry._FILE._MAX_SEQUENCE_NUMBER);
    const open = flushes.at(-1);
    if (open && first <= open.last) {
      open.last = Math.max(open.last, last);
      open.entries.push(entry);
    } else flushes.push({ first, last, entries: [entry] });
  }
  return flushes;
}

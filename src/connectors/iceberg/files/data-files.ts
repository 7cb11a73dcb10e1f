import {
  readParquet,
  type RowRange,
  type Slice,
  type WantedColumn,
} from '../../../formats/parquet/file-reader.ts';
import { sortBlocks } from '../../../lake/sort-blocks.ts';
import { UNKNOWN_SEQUENCE } from '../../../replication/resync/kept-rows.ts';
import { ChangeBatch, DELETE, INSERT, KIND_TYPE } from '../../../table/change-batch.ts';
import { ColumnVector, type RawValue } from '../../../table/column-vector.ts';
import { type Block, type Run } from '../../../table/runs/block.ts';
import { mergeRuns } from '../../../table/runs/merge.ts';
import { compareValues } from '../../../table/runs/row-order.ts';
import type { TargetField, TargetSchema } from '../../../table/target-schema.ts';
import { boundOf, type ContentFile } from '../format/manifests.ts';
import type { ListType } from '../format/metadata.ts';
import { damageOf, type TableFolder, unreadable } from '../format/table-folder.ts';
import { decodeBound } from '../format/types.ts';
import type { TableShape } from '../table-schema.ts';
import type { FileField } from './file-writer.ts';
import { type Positions, rowsAt } from '../../../lake/positions.ts';

/**
 * Our data files are sorted by key, and have this column beside the table's: the number of each row's last change. Its
 * id is the last of those that Iceberg reserves for metadata columns: ClickHouse refuses any other that no schema has.
 */
export const SEQUENCE_FIELD: FileField = {
  id: 2_147_483_448,
  name: '_tailrace_sequence',
  type: { name: 'BIGINT' },
  nullable: false,
};

/** The fields of a data file with these columns. */
export function fileFields(columns: readonly TargetField[], { fields }: TableShape): FileField[] {
  const elementIdOf = (id: number): number | undefined =>
    (fields.find((field) => field.id === id)!.type as Partial<ListType>)['element-id'];
  let { name } = SEQUENCE_FIELD;
  while (columns.some((column) => column.name === name)) name += '_';
  return [
    ...columns.map((column) => ({ ...column, elementId: elementIdOf(column.id) })),
    { ...SEQUENCE_FIELD, name },
  ];
}

export function keyFields({ columns, primaryKey }: TargetSchema): TargetField[] {
  return primaryKey.map((index) => columns[index]!);
}

/** Undefined for a file of another engine. */
export function lastSequenceOf({ upper_bounds }: ContentFile): number | undefined {
  const bound = boundOf(upper_bounds, SEQUENCE_FIELD.id);
  return bound && Number(bound.readBigInt64LE());
}

/** The bounds of the first column of the key. Each is null if it is not known. */
export type KeyRange = readonly [least: RawValue, greatest: RawValue];

export function keyRangeOf(file: ContentFile, target: TargetSchema): KeyRange {
  const [first] = keyFields(target);
  const decoded = (bounds: ContentFile['lower_bounds']): RawValue => {
    const bound = first && boundOf(bounds, first.id);
    return bound ? decodeBound(bound, first.type) : null;
  };
  return [decoded(file.lower_bounds), decoded(file.upper_bounds)];
}

export function mayOverlap(a: KeyRange, b: KeyRange): boolean {
  const endsBefore = (first: KeyRange, second: KeyRange): boolean =>
    first[1] !== null && compareValues(first[1], second[0]) < 0;
  return !endsBefore(a, b) && !endsBefore(b, a);
}

export async function* readColumns(
  folder: TableFolder,
  file: ContentFile,
  columns: readonly WantedColumn[],
  ranges?: readonly RowRange[],
): AsyncGenerator<Slice, void> {
  const { file_path: path, file_format: format } = file;
  if (format.toUpperCase() !== 'PARQUET') throw unreadable(`The file format ${format}`);
  const source = {
    size: Number(file.file_size_in_bytes),
    rowCount: Number(file.record_count),
    read: (start: number, end: number) => folder.read(path, { start, end }),
    refuseCodec: (codec: string) => unreadable(`A data file compressed with ${codec}`),
  };
  try {
    yield* readParquet(source, columns, ranges);
  } catch (error) {
    throw damageOf(path, error);
  }
}

/** Reads a table's files as rows of one schema, whichever schema each was written under. */
export class DataFiles {
  constructor(
    private readonly folder: TableFolder,
    private readonly target: TargetSchema,
  ) {}

  /** The rows that are not `deleted`, in the order of the file. */
  async *blocksOf(file: ContentFile, deleted?: Positions, kind = INSERT): AsyncGenerator<Block, void> {
    const { folder, target } = this;
    for await (const { start, length, vectors, readAhead } of readColumns(folder, file, [
      ...target.columns,
      SEQUENCE_FIELD,
    ])) {
      const rows = new ChangeBatch(target, [
        ColumnVector.repeating(KIND_TYPE, kind, length),
        ...vectors.slice(0, -1),
      ]);
      const block = { rows, sequences: sequencesOf(vectors.at(-1)!), readAhead };
      const live = deleted ? rowsAt(block, start, (position) => !deleted.has(position)) : block;
      if (live) yield live;
    }
  }

  /** The live rows of some files: in key order, or without a key file by file. */
  async *rowsOf(
    files: readonly (readonly [ContentFile, Positions | undefined])[],
  ): AsyncGenerator<Block, void> {
    if (this.target.primaryKey.length > 0)
      yield* mergeRuns(
        files.map((file) => this.runOf(...file)),
        this.target,
      );
    else for (const file of files) yield* this.blocksOf(...file);
  }

  /** With `removesKeys`, the file is a staged one that has only keys. */
  runOf(file: ContentFile, deleted?: Positions, removesKeys = false): Run {
    const { target } = this;
    const blocks = (): AsyncGenerator<Block, void> =>
      this.blocksOf(file, deleted, removesKeys ? DELETE : INSERT);
    return {
      firstKey: target.primaryKey.map((_, place) => (place === 0 ? keyRangeOf(file, target)[0] : null)),
      blocks: lastSequenceOf(file) === undefined ? () => sortBlocks(blocks(), target) : blocks,
    };
  }
}

function sequencesOf({ words, nulls, length }: ColumnVector): Float64Array {
  const numbers = new Float64Array(length);
  for (let row = 0; row < length; row++)
    numbers[row] = nulls[row] ? UNKNOWN_SEQUENCE : words[2 * row + 1]! * 2 ** 32 + (words[2 * row]! >>> 0);
  return numbers;
}

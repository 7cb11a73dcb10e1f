import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { RowRange } from '../../../formats/parquet/file-reader.ts';
import { ColumnVector } from '../../../table/column-vector.ts';
import { gatherRows } from '../../../table/runs/gather.ts';
import { isAscending, keyOrder, sortRows } from '../../../table/runs/row-order.ts';
import { allRows } from '../../../table/runs/shards.ts';
import type { TargetSchema } from '../../../table/target-schema.ts';
import { typeText } from '../../../table/types.ts';
import { keyFields, keyRangeOf, mayOverlap, readColumns } from '../files/data-files.ts';
import { pathsOf, writeDeleteFile } from '../files/delete-files.ts';
import { PositionsByFile } from '../../../lake/positions.ts';
import { type ContentFile, partitionId, type FileWithSpec } from '../format/manifests.ts';
import type { TableCache } from '../open-table.ts';
import type { Transaction } from './transaction.ts';

/** Some rows of a file, or all. */
export interface FileRows {
  readonly file: ContentFile;
  readonly ranges?: readonly RowRange[];
}

/** Works out which stored rows the new ones of a snapshot replace, and writes position deletes for them. */
export class ReplacedRows {
  readonly #found = new PositionsByFile();
  readonly #files = new Map<string, FileWithSpec>();

  /** `deleted` are the rows that earlier snapshots have deleted. */
  constructor(
    private readonly cache: Pick<TableCache, 'folder' | 'lookup'>,
    private readonly deleted: PositionsByFile,
  ) {}

  /** Deletes the rows of `older` that have the key of one of these rows. No key is twice among those. */
  async delete(
    rows: readonly FileRows[],
    older: readonly FileWithSpec[],
    target: TargetSchema,
  ): Promise<void> {
    const { folder, lookup } = this.cache;
    const ranges = rows.map(({ file }) => keyRangeOf(file, target));
    const candidates = older.filter(({ data_file }) => {
      const range = keyRangeOf(data_file, target);
      return ranges.some((other) => mayOverlap(range, other));
    });
    if (candidates.length === 0 || target.primaryKey.length === 0) return;
    const fields = keyFields(target);
    const keys = await this.#sortedKeys(rows, target);
    const keyText = fields.map(({ id, type }) => `${id} ${typeText(type)}`).join();
    for (const candidate of candidates) {
      const path = candidate.data_file.file_path;
      const deleted = this.deleted.get(path);
      const read = (some?: readonly RowRange[]): ReturnType<typeof readColumns> =>
        readColumns(folder, candidate.data_file, fields, some);
      await lookup.find(`${keyText}\n${path}`, read, keys, (position) => {
        if (!deleted?.has(position)) this.#found.of(path).add(position);
      });
      this.#files.set(path, candidate);
    }
  }

  /** Writes a delete file for each partition that has lost a row. */
  write(transaction: Transaction): Promise<FileWithSpec[]> {
    const files = Array.from(this.#found.keys(), (path) => this.#files.get(path)!);
    return mapConcurrently(groupBy(files, partitionId).values(), (ofPartition) => {
      const positions = new PositionsByFile(
        [...pathsOf(ofPartition)].map((path) => [path, this.#found.of(path)]),
      );
      return addDeleteFile(transaction, positions, ofPartition[0]!);
    });
  }

  /** Lets the lookup forget the files that a table no longer has. */
  static retain({ lookup }: TableCache, live: ReadonlySet<string>): void {
    lookup.retain((file) => live.has(file.slice(file.indexOf('\n') + 1)));
  }

  async #sortedKeys(rows: readonly FileRows[], target: TargetSchema): Promise<ColumnVector[]> {
    const fields = keyFields(target);
    const keys = fields.map(({ type }) => new ColumnVector(type));
    for (const { file, ranges } of rows)
      for await (const { vectors, length } of readColumns(this.cache.folder, file, fields, ranges))
        keys.forEach((key, index) => key.append(vectors[index]!, 0, length));
    const order = allRows(keys[0]!.length);
    if (isAscending(order, keyOrder(keys))) return keys;
    sortRows(order, keys);
    return gatherRows(keys, order);
  }
}

/** The delete file goes into the partition of `beside`. */
export async function addDeleteFile(
  transaction: Transaction,
  positions: PositionsByFile,
  beside: FileWithSpec,
): Promise<FileWithSpec> {
  const key = transaction.newKey((stem, number) => `data/deletes-${stem}-${number}.parquet`);
  const data_file = await writeDeleteFile(transaction.folder, key, positions, beside.data_file.partition);
  return { specId: beside.specId, data_file };
}

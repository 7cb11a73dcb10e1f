import { sumOf } from '../../../base/collections.ts';
import { ColumnVector } from '../../../table/column-vector.ts';
import { allRows } from '../../../table/runs/shards.ts';
import { readText } from '../../../table/values/value-reader.ts';
import { type ContentFile, POSITION_DELETES } from '../format/manifests.ts';
import { ancestry, currentSnapshot, type Metadata, type SnapshotId } from '../format/metadata.ts';
import type { Contents, TableFolder } from '../format/table-folder.ts';
import { readColumns } from './data-files.ts';
import { type FileField, FileWriter } from './file-writer.ts';
import { PositionsByFile } from '../../../lake/positions.ts';

const PATH: FileField = { id: 2_147_483_546, name: 'file_path', type: { name: 'STRING' }, nullable: false };
const POSITION: FileField = { id: 2_147_483_545, name: 'pos', type: { name: 'BIGINT' }, nullable: false };
const ROW_GROUP_ROWS = 2 ** 17;

/** Writes a position delete file. There is at least one position. */
export async function writeDeleteFile(
  folder: TableFolder,
  key: string,
  positions: PositionsByFile,
  partition: ContentFile['partition'],
): Promise<ContentFile> {
  const writer = new FileWriter([PATH, POSITION], 1, { sortedBy: PATH.id, usesDictionaries: true });
  async function* pieces(): AsyncGenerator<Uint8Array> {
    const [paths, numbers] = [new ColumnVector(PATH.type), new ColumnVector(POSITION.type)];
    const flush = async (): Promise<Buffer> => {
      const bytes = await writer.addRowGroup([paths, numbers], allRows(paths.length));
      paths.clear();
      numbers.clear();
      return bytes;
    };
    for (const path of Array.from(positions.keys(), (it) => Buffer.from(it)).sort((a, b) => a.compare(b))) {
      for (const position of positions.of(path.toString())) {
        paths.pushBytes(path, 0, path.length);
        numbers.pushInteger(position);
        if (paths.length === ROW_GROUP_ROWS) yield await flush();
      }
    }
    if (paths.length > 0) yield await flush();
    yield writer.end();
  }
  await folder.store.write(key, pieces());
  return { content: POSITION_DELETES, file_path: folder.pathOf(key), partition, ...writer.metrics };
}

/** Adds a delete file's positions in the data files that are live. Returns how many it has in each of those. */
export async function readDeleteFile(
  folder: TableFolder,
  file: ContentFile,
  live: ReadonlySet<string>,
  into: PositionsByFile,
): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  for await (const { length, vectors } of readColumns(folder, file, [PATH, POSITION])) {
    const [paths, { words }] = vectors as [ColumnVector, ColumnVector];
    for (let start = 0, end; start < length; start = end) {
      // Rows are sorted by path, so the end of each path's rows is found in few comparisons.
      let step = 1;
      for (end = start + 1; step > 0;) {
        if (end + step <= length && paths.same(start, end + step - 1)) [end, step] = [end + step, 2 * step];
        else step >>= 1;
      }
      const path = readText(paths, start);
      if (!live.has(path)) continue;
      const positions = into.of(path);
      for (let row = start; row < end; row++) positions.add(words[2 * row]!);
      counts.set(path, (counts.get(path) ?? 0) + end - start);
    }
  }
  return counts;
}

/** The deleted rows of a table, as it moves on from snapshot to snapshot. Each delete file is read once. */
export class DeletedRows {
  readonly positions = new PositionsByFile();
  /** For each delete file that was read, how many rows it deletes from each data file. */
  readonly #counts = new Map<string, Map<string, number>>();
  #snapshotId: SnapshotId | undefined;

  /** Moves on to the current snapshot, which has these contents. */
  async advanceToCurrent(
    metadata: Metadata,
    folder: TableFolder,
    contents: Contents,
  ): Promise<PositionsByFile> {
    // After a rollback, or a commit that lost a race, rows that were deleted are back.
    if (![...ancestry(metadata)].some((snapshot) => snapshot['snapshot-id'] === this.#snapshotId)) {
      this.positions.clear();
      this.#counts.clear();
    }
    this.#snapshotId = currentSnapshot(metadata)?.['snapshot-id'];
    return this.read(folder, contents);
  }

  /** Adds the positions of the delete files that are new to it. */
  async read(folder: TableFolder, { data, deletes }: Contents): Promise<PositionsByFile> {
    const live = pathsOf(data);
    const [liveDeletes, { positions }] = [pathsOf(deletes), this];
    for (const path of positions.keys()) if (!live.has(path)) positions.delete(path);
    for (const path of this.#counts.keys()) if (!liveDeletes.has(path)) this.#counts.delete(path);
    for (const { data_file: file } of deletes)
      if (!this.#counts.has(file.file_path))
        this.#counts.set(file.file_path, await readDeleteFile(folder, file, live, positions));
    return positions;
  }

  /** How many of a delete file's rows are of these data files. */
  countIn({ file_path }: ContentFile, live: ReadonlySet<string>): number {
    return sumOf([...this.#counts.get(file_path)!], ([path, count]) => (live.has(path) ? count : 0));
  }
}

export function pathsOf(files: readonly { readonly data_file: ContentFile }[]): Set<string> {
  return new Set(files.map(({ data_file }) => data_file.file_path));
}

import { randomUUID } from 'node:crypto';
import { Pacer } from '../../../base/pacer.ts';
import { deleteUnneeded, WARN_LATER } from '../../../storage/clean-up.ts';
import { integerVector } from '../../../table/column-vector.ts';
import { resized } from '../../../table/runs/block.ts';
import { allRows } from '../../../table/runs/shards.ts';
import type { TargetSchema } from '../../../table/target-schema.ts';
import { type ContentFile, DATA } from '../format/manifests.ts';
import type { TableFolder } from '../format/table-folder.ts';
import type { Settings } from '../settings.ts';
import type { TableShape } from '../table-schema.ts';
import { DataFiles, fileFields } from './data-files.ts';
import { FileWriter } from './file-writer.ts';
import { Positions } from '../../../lake/positions.ts';

/** The size of a row group's rows in memory. Larger row groups would be little quicker to read. */
const ROW_GROUP_BYTES = 24 * 2 ** 20;

export interface Rewrite {
  readonly shape: TableShape;
  readonly target: TargetSchema;
  readonly settings: Settings;
  /** Files of one partition, each with the bits of its deleted rows. */
  readonly inputs: readonly { readonly file: ContentFile; readonly deleted: Uint8Array }[];
}

/** The files of one rewrite share this part of their names, and form one sorted run. */
export function runNameOf({ file_path }: ContentFile): string {
  return /\/compacted-([\w-]+)-\d+\.parquet$/.exec(file_path)?.[1] ?? file_path;
}

/** Merges the live rows of some files into one sorted run. If it fails, it leaves no file. */
export async function rewrite(
  folder: TableFolder,
  { shape, target, settings, inputs }: Rewrite,
  signal: AbortSignal,
): Promise<ContentFile[]> {
  const reader = new DataFiles(folder, target);
  const files = inputs.map(({ file, deleted }) => [file, new Positions(deleted)] as const);
  const groups = resized(reader.rowsOf(files), Math.min(ROW_GROUP_BYTES, settings.targetFileBytes));
  const [stem, pacer, { partition }] = [randomUUID(), new Pacer(), inputs[0]!.file];
  const [keys, written]: [string[], ContentFile[]] = [[], []];
  try {
    for (let group = (await groups.next()).value; group;) {
      const writer = new FileWriter(fileFields(target.columns, shape), settings.zstdLevel, {
        sortedBy: shape.key[0],
      });
      async function* pieces(): AsyncGenerator<Uint8Array> {
        for (; group && writer.size < settings.targetFileBytes; group = (await groups.next()).value) {
          const { rows, sequences } = group;
          signal.throwIfAborted();
          const numbers = integerVector(rows.length, (row) => sequences[row]!);
          yield await writer.addRowGroup([...rows.columns, numbers], allRows(rows.length));
          await pacer.yieldIfDue();
        }
        yield writer.end();
      }
      const key = `data/compacted-${stem}-${keys.length}.parquet`;
      keys.push(key);
      await folder.store.write(key, pieces());
      written.push({ content: DATA, file_path: folder.pathOf(key), partition, ...writer.metrics });
    }
    return written;
  } catch (error) {
    await deleteUnneeded(folder.store, keys, WARN_LATER);
    throw error;
  } finally {
    await groups.return();
  }
}

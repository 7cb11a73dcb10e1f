import fs from 'node:fs/promises';
import path from 'node:path';
import { randomUUID } from 'node:crypto';
import { parquetSchema } from 'hyparquet';
import { messageOf, stateError, TailraceError } from '../base/errors.ts';
import { chunkRange, storedNames, type WantedColumn } from '../formats/parquet/file-reader.ts';
import { type Footer, readFooter, type ReadRange } from '../formats/parquet/footer.ts';
import type { ScanFile } from '../lake/table-scan.ts';
import { DamagedFile } from '../replication/contracts/table-sink.ts';
import type { ByteRange, ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';

/** A larger stretch of a file on S3 takes several requests. */
const REQUEST_BYTES = 16 * 2 ** 20;
/** A smaller gap between two stretches is fetched too, since that is quicker than another request. */
const LEAST_SKIPPED_BYTES = 2 ** 16;

/** A data file where DuckDB can read it. */
export interface LocalFile {
  readonly file: ScanFile;
  readonly path: string;
  /** Equal for files with the same columns. */
  readonly layout: string;
  readonly columnCount: number;
  /** The position of a column in the file. Undefined if it lacks it. */
  placeOf(column: WantedColumn | undefined): number | undefined;
}

/**
 * A file on S3 is copied into `scratch`, with holes for the columns that are not `needed`. DuckDB reaches S3 only through an
 * extension that it downloads, and would need credentials of its own.
 */
export async function localFile(
  store: ObjectStore,
  file: ScanFile,
  needed: readonly WantedColumn[],
  scratch: string,
  signal: AbortSignal | undefined,
): Promise<LocalFile> {
  const location = store.locate(file.key);
  const read: ReadRange = async (start, end) => {
    signal?.throwIfAborted();
    const bytes = await store.read(file.key, { start, end });
    if (!bytes)
      throw stateError(
        `${location} is missing from its table. If its snapshot has just expired, run the query again.`,
      );
    if (bytes.length === end - start) return bytes;
    throw new Error('it is shorter than its manifest says');
  };
  const footer = await readFooter(read, file.size).catch((error: unknown) => {
    if (error instanceof TailraceError || signal?.aborted) throw error;
    throw new DamagedFile(
      `${location} is damaged (${messageOf(error)})`,
      'Restore it, or use tailrace verify --repair.',
      true,
    );
  });
  const { metadata } = footer;
  const names = parquetSchema(metadata).children.map(({ element }) => element.name);
  const local = isOnS3(location) ? path.join(scratch, `${randomUUID()}.parquet`) : location;
  if (local !== location) await copy(read, rangesOf(footer, file.size, storedNames(metadata, needed)), local);
  return {
    file,
    path: local,
    layout: JSON.stringify(metadata.schema),
    columnCount: names.length,
    placeOf(column) {
      const [name] = column ? storedNames(metadata, [column]) : [];
      if (name === undefined || names.includes(name))
        return name === undefined ? undefined : names.indexOf(name);
      throw new DamagedFile(
        `${location} has no column ${name}`,
        'Restore it, or use tailrace verify --repair.',
        true,
      );
    },
  };
}

/** All of a file but the pages of other columns. */
function rangesOf({ metadata }: Footer, size: number, columns: readonly (string | undefined)[]): ByteRange[] {
  const unneeded = metadata.row_groups
    .flatMap((group) => group.columns.map(({ meta_data }) => meta_data!))
    .filter(({ path_in_schema }) => !columns.includes(path_in_schema[0]))
    .map(chunkRange)
    .sort((a, b) => a.start - b.start);
  const holes: ByteRange[] = [];
  for (const { start, end } of unneeded)
    holes.push({ start: holes.at(-1)?.end === start ? holes.pop()!.start : start, end });
  const large = holes.filter(({ start, end }) => end - start >= LEAST_SKIPPED_BYTES);
  return [...large, { start: size }].map(({ start }, index) => ({
    start: large[index - 1]?.end ?? 0,
    end: start,
  }));
}

async function copy(read: ReadRange, ranges: readonly ByteRange[], to: string): Promise<void> {
  const handle = await fs.open(to, 'w');
  try {
    for (const { start, end } of ranges) {
      for (let at = start; at < end;) {
        const bytes = await read(at, Math.min(end, at + REQUEST_BYTES));
        at += (await handle.write(bytes, 0, bytes.length, at)).bytesWritten;
      }
    }
  } finally {
    await handle.close();
  }
}

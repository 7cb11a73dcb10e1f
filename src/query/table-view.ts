import { groupBy } from '../base/collections.ts';
import { mapConcurrently } from '../base/concurrency.ts';
import type { PositionsByFile } from '../lake/positions.ts';
import type { ScanFile, TableScan } from '../lake/table-scan.ts';
import { INSERT, UPDATE_AFTER } from '../table/change-batch.ts';
import { isFloating } from '../table/types.ts';
import type { NamedScan } from './catalog.ts';
import { identifier, literal, type Session, sqlType } from './duckdb.ts';
import { mayPass } from './filters.ts';
import { type LocalFile, localFile } from './local-files.ts';
import { qualifiedName, type TableRead } from './plan.ts';

/** It has a row for each file that is merged or has deleted rows. */
const FILE_TABLE = 'tailrace_files';

/** Defines tables in DuckDB, each as a view of those of its files that a query needs. */
export class TableViews {
  #fileCount = 0;

  constructor(
    private readonly session: Session,
    private readonly scratch: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Without `reads`, the view has all rows and columns. */
  async define(table: NamedScan, reads: readonly TableRead[] | undefined): Promise<void> {
    const { scan } = table;
    const files = await this.#filesFor(scan, reads);
    const deleted = files.length > 0 ? await scan.deletedRows(files.map(({ file }) => file)) : undefined;
    const [plain, merged, replacing] = [[] as string[], [] as string[], [] as string[]];
    const kindOf = ({ file, layout }: LocalFile): string =>
      JSON.stringify([layout, file.columns, file.merge?.mayReplace, deleted!.has(file.key)]);
    for (const alike of groupBy(files, kindOf).values()) {
      const [select, { merge }] = [await this.#select(scan, alike, deleted!), alike[0]!.file];
      (merge ? merged : plain).push(select);
      if (merge?.mayReplace) replacing.push(select);
    }
    const nothing = `SELECT ${scan.columns.map(({ type }) => `NULL::${sqlType(type)}`).join()} WHERE false`;
    const parts = merged.length > 0 ? [...plain, newestRecords(scan, merged, replacing)] : plain;
    const names = scan.columns.map(({ name }) => identifier(name));
    await this.session.connection.run(
      `CREATE VIEW ${qualifiedName(table)} (${names.join()}) AS ${parts.join(' UNION ALL ') || nothing}`,
    );
  }

  async #filesFor(scan: TableScan, reads: readonly TableRead[] | undefined): Promise<LocalFile[]> {
    const { columns, key, store } = scan;
    if (reads?.length === 0) return [];
    const isRead = (file: ScanFile): boolean =>
      reads?.some(({ filters }) =>
        [...filters].every(([index, filter]) => mayPass(file, index, columns[index]!.type, filter)),
      ) ?? true;
    const wanted = new Set(reads?.flatMap((read) => read.columns) ?? columns.keys());
    return mapConcurrently((await scan.files()).filter(isRead), (file) => {
      const { merge } = file;
      const needed = file.columns.filter((_, index) => wanted.has(index) || (merge && key.includes(index)));
      const all = [...needed, merge?.sequence, merge?.kind].filter((column) => column !== undefined);
      return localFile(store, file, all, this.scratch, this.signal);
    });
  }

  /** The records of files that are alike, as c0, c1 and so on. Those to be merged have three further columns. */
  async #select(
    { columns }: TableScan,
    files: readonly LocalFile[],
    deleted: PositionsByFile,
  ): Promise<string> {
    const { file, columnCount, placeOf } = files[0]!;
    const { merge } = file;
    const values = columns.map(({ type }, index) => {
      const place = placeOf(file.columns[index]);
      return `${place === undefined ? 'NULL' : `stored${place}`}::${sqlType(type)} AS c${index}`;
    });
    if (merge)
      values.push(
        `stored${placeOf(merge.sequence)} AS sequence`,
        `stored${placeOf(merge.kind)} AS kind`,
        'merge_group',
      );
    // Columns are named by their position, since a name of the user's could hide one of DuckDB's own.
    const aliases = Array.from({ length: columnCount }, (_, place) => `stored${place}`);
    const paths = files.map(({ path }) => literal(path.replace(/[*?[]/g, '[$&]')));
    const select = `SELECT ${values.join()} FROM read_parquet([${paths.join()}], hive_partitioning = false) AS records(${aliases.join()})`;
    if (!merge && !deleted.has(file.key)) return select;
    const joined = `${select} JOIN ${FILE_TABLE} ON number = file_index + ${await this.#register(files, deleted)}`;
    // DuckDB counts the bits of a byte from the highest.
    return deleted.has(file.key)
      ? `${joined} WHERE get_bit(deleted, xor(file_row_number, 7)::INTEGER) = 0`
      : joined;
  }

  /** Returns the number of the first file. The others follow it. */
  async #register(files: readonly LocalFile[], deleted: PositionsByFile): Promise<number> {
    const { connection, duckdb } = this.session;
    const first = this.#fileCount;
    if (first === 0)
      await connection.run(
        `CREATE TEMP TABLE ${FILE_TABLE} (number UBIGINT, merge_group INTEGER, deleted BIT)`,
      );
    for (const { file } of files) {
      const bits = new Uint8Array(deleted.has(file.key) ? Math.ceil(file.rowCount / 8) : 1);
      bits.set(deleted.get(file.key)?.bits.subarray(0, bits.length) ?? []);
      await connection.run(`INSERT INTO ${FILE_TABLE} VALUES ($1, $2, $3::BLOB::BIT)`, [
        this.#fileCount++,
        file.merge?.group ?? null,
        duckdb.blobValue(bits),
      ]);
    }
    return first;
  }
}

/** The rows that no record of the newer files has replaced or deleted. Only the keys of those files are held in memory. */
function newestRecords(
  { columns, key }: TableScan,
  all: readonly string[],
  replacing: readonly string[],
): string {
  // SQL takes 0 and -0 for equal, and a key does not.
  const keyOf = (of: string): string[] => [
    `${of}.merge_group`,
    ...key.flatMap((index) => [
      `${of}.c${index}`,
      ...(isFloating(columns[index]!.type) ? [`signbit(${of}.c${index})`] : []),
    ]),
  ];
  const equalities = keyOf('older').map((part, place) => `${part} = ${keyOf('newer')[place]}`);
  const join = `ANTI JOIN (${replacing.join(' UNION ALL ')}) AS newer ON ${equalities.join(' AND ')} AND newer.sequence > older.sequence`;
  const values = columns.map((_, index) => `older.c${index}`);
  return `SELECT ${values.join()} FROM (${all.join(' UNION ALL ')}) AS older ${replacing.length > 0 ? join : ''} WHERE older.kind IN (${INSERT}, ${UPDATE_AFTER})`;
}

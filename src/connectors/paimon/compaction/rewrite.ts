import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { inTurn, mapConcurrently } from '../../../base/concurrency.ts';
import { Pacer } from '../../../base/pacer.ts';
import { Positions, PositionsByFile } from '../../../lake/positions.ts';
import { cleanUp, WARN_LATER } from '../../../storage/clean-up.ts';
import { integerVector } from '../../../table/column-vector.ts';
import { type Block, liveRows, resized } from '../../../table/runs/block.ts';
import { mergeRuns } from '../../../table/runs/merge.ts';
import { allRows } from '../../../table/runs/shards.ts';
import { type ManifestEntry, nameOf, removalOf } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import type { WriteSettings } from '../options.ts';
import { TableFiles } from '../read/table-files.ts';
import type { UpkeepSettings } from '../upkeep-settings.ts';
import { DataFileEncoder } from '../write/data-file.ts';
import { JoinedFile, type Part, partOf } from '../write/joined-file.ts';
import { bytesOf, type CompactUnit } from './pick.ts';

/** The size of a row group's rows in memory. Larger row groups would be little quicker to read. */
const ROW_GROUP_BYTES = 24 * 2 ** 20;
/** Row groups of at least this size on disk are copied as they are, where no other file has keys among theirs. */
const COPIED_BYTES = 2 ** 19;
/** Merges of larger files take turns across all tables of a thread, which bounds their memory. */
const HEAVY_BYTES = 2 ** 20;
const heavyMerges = pLimit(2);

export type CompactionSettings = UpkeepSettings & WriteSettings;

export interface Rewrite {
  readonly schema: SchemaFile;
  readonly settings: CompactionSettings;
  readonly unit: CompactUnit;
  /** The bits of the deletion vectors, by the names of those inputs that have one. */
  readonly deleted: ReadonlyMap<string, Uint8Array>;
  /** See `TableFiles`. */
  readonly unpublished?: readonly SchemaFile[];
  /** The ids of the schemas whose files must not be kept as they are, since they have dropped columns. */
  readonly outdated?: ReadonlySet<number>;
}

export function bitsOf({ inputs }: CompactUnit, deleted = new PositionsByFile()): Rewrite['deleted'] {
  const names = inputs.map(nameOf).filter((name) => deleted.has(name));
  return new Map(names.map((name) => [name, deleted.of(name).bits]));
}

export interface Rewritten {
  readonly entries: readonly ManifestEntry[];
  /** The keys of the new files. */
  readonly written: readonly string[];
}

/** Merges the chosen files into one sorted run, on the calling thread. If it fails, it leaves no file. */
export async function rewrite(folder: TableFolder, task: Rewrite, signal: AbortSignal): Promise<Rewritten> {
  const compaction = new Compaction(folder, task, signal);
  const run = (): Promise<ManifestEntry[]> => compaction.run();
  try {
    const entries = await (bytesOf(task.unit.inputs) >= HEAVY_BYTES
      ? inTurn(heavyMerges, signal, run)
      : run());
    return { entries, written: compaction.written };
  } catch (error) {
    await cleanUp(
      mapConcurrently(compaction.written, (key) => folder.store.delete(key)),
      WARN_LATER,
    );
    throw error;
  }
}

/** A file of a unit, and whether its keys are apart from those of all the others. */
interface Input {
  readonly entry: ManifestEntry;
  readonly isApart: boolean;
}

/** Rewrites files under one schema. Nothing that it writes is visible before its entries are committed. */
class Compaction {
  readonly written: string[] = [];
  readonly #files: TableFiles;
  readonly #stem = randomUUID();

  constructor(
    private readonly folder: TableFolder,
    private readonly task: Rewrite,
    private readonly signal: AbortSignal,
  ) {
    this.#files = new TableFiles(folder, task.schema, task.unpublished);
  }

  /** Returns the entries that make the unit one run. There are none if it is that already. */
  async run(): Promise<ManifestEntry[]> {
    const { inputs, level } = this.task.unit;
    let [removed, added]: [ManifestEntry[], ManifestEntry[]] = [[], []];
    const sections = this.#hasKey
      ? this.#sections(inputs)
      : [inputs.map((entry) => ({ entry, isApart: true }))];
    for (const section of sections) {
      const only = section.length === 1 && this.#keepsAll(section[0]!) ? section[0]!.entry : undefined;
      if (only?._FILE._LEVEL === level) continue;
      removed = removed.concat(section.map(({ entry }) => removalOf(entry)));
      if (only) added.push({ ...only, _FILE: { ...only._FILE, _LEVEL: level } });
      else added = added.concat(await this.#write(this.#parts(section)));
    }
    return [...removed, ...added];
  }

  get #hasKey(): boolean {
    return this.task.schema.primaryKeys.length > 0;
  }

  /** Whether every record of a file belongs in the result as it is. */
  #keepsAll({ entry, isApart }: Input): boolean {
    const { unit, deleted, outdated } = this.task;
    const { _DELETE_ROW_COUNT, _SCHEMA_ID } = entry._FILE;
    if (!isApart || deleted.has(nameOf(entry)) || outdated?.has(Number(_SCHEMA_ID))) return false;
    return !unit.dropsDeletions || _DELETE_ROW_COUNT === 0n;
  }

  /** Groups of files, in key order, that overlap no other group. A large file that overlaps none is by itself. */
  #sections(inputs: readonly ManifestEntry[]): Input[][] {
    const sections: Input[][] = [[]];
    for (const input of this.#files.inKeyOrder(inputs)) {
      if (input.isApart && input.entry._FILE._FILE_SIZE >= this.task.settings.smallFileBytes)
        sections.push([input], []);
      else sections.at(-1)!.push(input);
    }
    return sections.filter((section) => section.length > 0);
  }

  /** The rows of a section, in order, as small files. */
  async *#parts(section: readonly Input[]): AsyncGenerator<Part, void> {
    let waiting: ManifestEntry[] = [];
    for (const input of section) {
      const part = this.#keepsAll(input) ? await this.#copyOf(input.entry) : undefined;
      if (!part) waiting.push(input.entry);
      else {
        yield* this.#encoded(waiting);
        waiting = [];
        yield part;
      }
    }
    yield* this.#encoded(waiting);
  }

  async #copyOf(entry: ManifestEntry): Promise<Part | undefined> {
    const { _FILE_SIZE, _SCHEMA_ID, _VALUE_STATS_COLS, _EXTERNAL_PATH } = entry._FILE;
    const { schema, settings } = this.task;
    const hasSameStats = settings.statsMode === 'none' ? _VALUE_STATS_COLS?.length === 0 : !_VALUE_STATS_COLS;
    const isAlike = Number(_SCHEMA_ID) === schema.id && hasSameStats && !_EXTERNAL_PATH;
    // If plain integers are asked for, the file is encoded again, since it may have packed ones.
    if (!isAlike || !settings.packsIntegers || _FILE_SIZE < COPIED_BYTES) return undefined;
    const key = this.#files.partitioning.keyOf(entry);
    const explain = (error: unknown): Error => this.folder.explain(key, error);
    const part = await partOf(entry._FILE, (start, end) => this.folder.loadRange(key, { start, end })).catch(
      (error: unknown) => Promise.reject(explain(error)),
    );
    if (!part || _FILE_SIZE < part.rowGroupCount * COPIED_BYTES) return undefined;
    return { ...part, pages: explained(part.pages, explain) };
  }

  async *#encoded(entries: readonly ManifestEntry[]): AsyncGenerator<Part, void> {
    const encoder = new DataFileEncoder(this.task.schema, this.task.settings);
    const groupBytes = Math.min(ROW_GROUP_BYTES, this.task.settings.targetFileBytes);
    for await (const { rows, sequences } of resized(this.#rowsOf(entries), groupBytes)) {
      const numbers = integerVector(rows.length, (row) => sequences[row]!);
      const { bytes, description } = await encoder.encode(rows, numbers, allRows(rows.length));
      yield (await partOf(description, async (start, end) => bytes.subarray(start, end)))!;
    }
  }

  async *#rowsOf(entries: readonly ManifestEntry[]): AsyncGenerator<Block, void> {
    const files = this.#files;
    const deleted = new PositionsByFile(
      [...this.task.deleted].map(([name, bits]) => [name, new Positions(bits)]),
    );
    const runs = this.#hasKey && files.runsOf(entries, deleted);
    const blocks = runs ? mergeRuns(runs, files.target) : files.oneByOne(entries);
    const pacer = new Pacer();
    for await (const block of this.task.unit.dropsDeletions ? liveRows(blocks) : blocks) {
      this.signal.throwIfAborted();
      yield block;
      await pacer.yieldIfDue();
    }
  }

  async #write(parts: AsyncGenerator<Part, void>): Promise<ManifestEntry[]> {
    const { inputs, level } = this.task.unit;
    const { signal } = this;
    const { smallFileBytes, targetFileBytes } = this.task.settings;
    const added: ManifestEntry[] = [];
    try {
      for (let part = (await parts.next()).value; part;) {
        const file = new JoinedFile(this.task.schema);
        async function* pieces(): AsyncGenerator<Uint8Array> {
          do {
            signal.throwIfAborted();
            yield* file.add(part as Part);
            part = (await parts.next()).value;
            // Only the last file may be small, or the result would be due for compaction again.
          } while (part && (file.size < smallFileBytes || file.size + part.footerStart <= targetFileBytes));
          yield file.end();
        }
        const name = `data-${this.#stem}-${this.written.length}.parquet`;
        const key = `${this.#files.partitioning.folderOf(inputs[0]!)}/${name}`;
        this.written.push(key);
        await this.folder.store.write(key, pieces());
        added.push({ ...inputs[0]!, _FILE: { _FILE_NAME: name, ...file.describe(level) } });
      }
    } finally {
      await parts.return();
    }
    return added;
  }
}

async function* explained<T>(items: AsyncIterable<T>, explain: (error: unknown) => Error): AsyncGenerator<T> {
  try {
    yield* items;
  } catch (error) {
    throw explain(error);
  }
}

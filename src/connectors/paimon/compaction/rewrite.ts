import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { inTurn, mapConcurrently, Pacer } from '../../../base/concurrency.ts';
import { loadZstd } from '../../../base/zstd.ts';
import { type ManifestEntry, removalOf } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { compareRows } from '../format/stored-row.ts';
import type { TableFolder } from '../format/table-folder.ts';
import type { FileSettings } from '../options.ts';
import { TableFiles } from '../read/table-files.ts';
import { type Block, liveRows, resized } from '../../../table/runs/block.ts';
import { mergeRuns } from '../../../table/runs/merge.ts';
import { DataFileEncoder, sequenceVector } from '../write/data-file.ts';
import { JoinedFile, type Part, partOf } from '../write/joined-file.ts';
import { bytesOf, type Choice } from './pick.ts';
import type { UpkeepSettings } from '../upkeep-settings.ts';
import { allRows } from '../../../table/runs/shards.ts';

/** The size of a row group's rows in memory. Larger row groups would be little quicker to read. */
const ROW_GROUP_BYTES = 24 * 2 ** 20;
/** Row groups of at least this size on disk are copied as they are, where no other file has keys among theirs. */
const COPIED_BYTES = 2 ** 19;
/** Merges of larger files take turns across all tables of a thread, which bounds their memory. */
const HEAVY_BYTES = 2 ** 20;
const heavyMerges = pLimit(2);

export type CompactionSettings = UpkeepSettings & FileSettings;

export interface Rewrite {
  readonly schema: SchemaFile;
  readonly settings: CompactionSettings;
  readonly choice: Choice;
}

export interface Rewritten {
  readonly entries: readonly ManifestEntry[];
  /** The keys of the new files. */
  readonly written: readonly string[];
}

/** Merges the chosen files into one sorted run, on the calling thread. If it fails, it leaves no file. */
export async function rewrite(
  folder: TableFolder,
  { schema, settings, choice }: Rewrite,
  signal: AbortSignal,
): Promise<Rewritten> {
  const compaction = new Compaction(folder, schema, settings, signal);
  const run = (): Promise<ManifestEntry[]> => compaction.run(choice);
  try {
    const entries = await (bytesOf(choice.inputs) >= HEAVY_BYTES ? inTurn(heavyMerges, signal, run) : run());
    return { entries, written: compaction.written };
  } catch (error) {
    await mapConcurrently(compaction.written, (key) => folder.store.delete(key));
    throw error;
  }
}

/** A file of a choice, and whether its keys are apart from those of all the others. */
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
    private readonly schema: SchemaFile,
    private readonly settings: CompactionSettings,
    private readonly signal: AbortSignal,
  ) {
    this.#files = new TableFiles(folder, schema);
  }

  /** Returns the entries that make the choice one run. There are none if it is that already. */
  async run(choice: Choice): Promise<ManifestEntry[]> {
    const { inputs, level } = choice;
    let [removed, added]: [ManifestEntry[], ManifestEntry[]] = [[], []];
    const sections = this.#hasKey
      ? this.#sections(inputs)
      : [inputs.map((entry) => ({ entry, isApart: true }))];
    for (const section of sections) {
      const only = section.length === 1 && keepsAll(section[0]!, choice) ? section[0]!.entry : undefined;
      if (only?._FILE._LEVEL === level) continue;
      removed = removed.concat(section.map(({ entry }) => removalOf(entry)));
      added = added.concat(
        only
          ? { ...only, _FILE: { ...only._FILE, _LEVEL: level } }
          : await this.#write(this.#parts(section, choice), choice),
      );
    }
    return [...removed, ...added];
  }

  get #hasKey(): boolean {
    return this.schema.primaryKeys.length > 0;
  }

  /** Groups of files, in key order, that overlap no other group. A large file that overlaps none is by itself. */
  #sections(inputs: readonly ManifestEntry[]): Input[][] {
    const ranges = inputs
      .map((entry) => ({ entry, range: this.#files.keyRange(entry) }))
      .sort((a, b) => compareRows(a.range[0], b.range[0]));
    const sections: Input[][] = [[]];
    let reach: (typeof ranges)[number]['range'][1] | undefined;
    for (const [index, { entry, range }] of ranges.entries()) {
      const next = ranges[index + 1]?.range[0];
      const overlaps =
        (reach && compareRows(range[0], reach) <= 0) || (next && compareRows(next, range[1]) <= 0);
      if (!overlaps && entry._FILE._FILE_SIZE >= this.settings.smallFileBytes)
        sections.push([{ entry, isApart: true }], []);
      else sections.at(-1)!.push({ entry, isApart: !overlaps });
      if (!reach || compareRows(range[1], reach) > 0) reach = range[1];
    }
    return sections.filter((section) => section.length > 0);
  }

  /** The rows of a section, in order, as small files. */
  async *#parts(section: readonly Input[], choice: Choice): AsyncGenerator<Part, void> {
    let waiting: ManifestEntry[] = [];
    for (const input of section) {
      const part = keepsAll(input, choice) ? await this.#copyOf(input.entry) : undefined;
      if (!part) waiting.push(input.entry);
      else {
        yield* this.#encoded(waiting, choice);
        waiting = [];
        yield part;
      }
    }
    yield* this.#encoded(waiting, choice);
  }

  async #copyOf(entry: ManifestEntry): Promise<Part | undefined> {
    const { _FILE_SIZE, _SCHEMA_ID, _VALUE_STATS_COLS, _EXTERNAL_PATH } = entry._FILE;
    // Where plain integers are asked for, an older file may not have them.
    const isAlike =
      Number(_SCHEMA_ID) === this.schema.id &&
      !_VALUE_STATS_COLS &&
      !_EXTERNAL_PATH &&
      this.settings.packsIntegers;
    if (!isAlike || _FILE_SIZE < COPIED_BYTES) return undefined;
    const key = this.#files.partitioning.keyOf(entry);
    const explain = (error: unknown): Error => this.folder.explain(key, error);
    const part = await partOf(entry._FILE, (start, end) => this.folder.loadRange(key, { start, end })).catch(
      (error: unknown) => Promise.reject(explain(error)),
    );
    if (!part || _FILE_SIZE < part.rowGroupCount * COPIED_BYTES) return undefined;
    return { ...part, pages: explained(part.pages, explain) };
  }

  async *#encoded(entries: readonly ManifestEntry[], choice: Choice): AsyncGenerator<Part, void> {
    const encoder = new DataFileEncoder(this.schema, (await loadZstd()).compress, this.settings);
    const groupBytes = Math.min(ROW_GROUP_BYTES, this.settings.targetFileBytes);
    for await (const { rows, sequences } of resized(this.#rowsOf(entries, choice), groupBytes)) {
      const numbers = sequenceVector(rows.length, (row) => sequences[row]!);
      const { bytes, description } = await encoder.encode(rows, numbers, allRows(rows.length));
      yield (await partOf(description, async (start, end) => bytes.subarray(start, end)))!;
    }
  }

  async *#rowsOf(entries: readonly ManifestEntry[], { isOldest }: Choice): AsyncGenerator<Block, void> {
    const files = this.#files;
    const blocks = this.#hasKey
      ? mergeRuns(
          entries.map((entry) => files.runOf(entry)),
          files.target,
        )
      : files.oneByOne(entries);
    const pacer = new Pacer();
    for await (const block of isOldest ? liveRows(blocks) : blocks) {
      this.signal.throwIfAborted();
      yield block;
      await pacer.yieldIfDue();
    }
  }

  async #write(parts: AsyncGenerator<Part, void>, { inputs, level }: Choice): Promise<ManifestEntry[]> {
    const { signal } = this;
    const { smallFileBytes, targetFileBytes } = this.settings;
    const added: ManifestEntry[] = [];
    try {
      for (let part = (await parts.next()).value; part;) {
        const file = new JoinedFile(this.schema);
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

/** Whether every record of a file belongs in the result as it is. */
function keepsAll({ entry, isApart }: Input, { isOldest }: Choice): boolean {
  return isApart && (!isOldest || entry._FILE._DELETE_ROW_COUNT === 0n);
}

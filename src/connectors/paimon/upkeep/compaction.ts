import { randomUUID } from 'node:crypto';
import { mapConcurrently, Pacer } from '../../../base/concurrency.ts';
import { loadZstd } from '../../../base/zstd.ts';
import { type ManifestEntry, removalOf } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { compareRows } from '../format/stored-row.ts';
import type { TableFolder } from '../format/table-folder.ts';
import type { FileSettings } from '../options.ts';
import { TableFiles } from '../read/table-files.ts';
import { type Block, liveRows, resized } from '../rows/block.ts';
import { mergeRuns } from '../rows/merge.ts';
import { DataFileEncoder, FROM_COMPACTION, sequenceVector } from '../write/data-file.ts';
import { ChunkEncoder } from '../write/parquet-chunk.ts';
import { allRows } from '../write/shards.ts';
import type { Choice } from './pick.ts';
import type { UpkeepSettings } from './settings.ts';

/** Of rows in memory. Larger row groups would be little quicker to read. */
const ROW_GROUP_BYTES = 24 * 2 ** 20;

/** Rewrites files under one schema. Nothing that it writes is visible before its entries are committed. */
export class Compaction {
  readonly #files: TableFiles;
  readonly #stem = randomUUID();
  readonly #written: string[] = [];

  constructor(
    private readonly folder: TableFolder,
    private readonly schema: SchemaFile,
    private readonly settings: UpkeepSettings & FileSettings,
    private readonly signal: AbortSignal,
  ) {
    this.#files = new TableFiles(folder, schema);
  }

  /** Returns the entries that make the choice one run. There are none if it is that already. */
  async run(choice: Choice): Promise<ManifestEntry[]> {
    const { inputs, level, isOldest } = choice;
    if (this.schema.primaryKeys.length === 0)
      return [...inputs.map(removalOf), ...(await this.#write(this.#joined(inputs), choice))];
    let [removed, added]: [ManifestEntry[], ManifestEntry[]] = [[], []];
    for (const section of this.#sections(inputs)) {
      const only = section.length === 1 ? section[0]! : undefined;
      const staysWhole = only && (!isOldest || only._FILE._DELETE_ROW_COUNT === 0n);
      if (staysWhole && only._FILE._LEVEL === level) continue;
      removed = removed.concat(section.map(removalOf));
      if (staysWhole) added.push({ ...only, _FILE: { ...only._FILE, _LEVEL: level } });
      else {
        const merged = mergeRuns(
          section.map((entry) => this.#files.runOf(entry)),
          this.#files.target,
        );
        added = added.concat(await this.#write(isOldest ? liveRows(merged) : merged, choice));
      }
    }
    return [...removed, ...added];
  }

  /** Deletes what it has written. */
  async discard(): Promise<void> {
    await mapConcurrently(this.#written, (key) => this.folder.store.delete(key));
  }

  /** Groups of files, in key order, that overlap no other group. A large file that overlaps none is by itself. */
  #sections(inputs: readonly ManifestEntry[]): ManifestEntry[][] {
    const ranges = inputs
      .map((entry) => ({ entry, range: this.#files.keyRange(entry) }))
      .sort((a, b) => compareRows(a.range[0], b.range[0]));
    const sections: ManifestEntry[][] = [[]];
    let reach: (typeof ranges)[number]['range'][1] | undefined;
    for (const [index, { entry, range }] of ranges.entries()) {
      const next = ranges[index + 1]?.range[0];
      const overlaps =
        (reach && compareRows(range[0], reach) <= 0) || (next && compareRows(next, range[1]) <= 0);
      if (!overlaps && entry._FILE._FILE_SIZE >= this.settings.smallFileBytes) sections.push([entry], []);
      else sections.at(-1)!.push(entry);
      if (!reach || compareRows(range[1], reach) > 0) reach = range[1];
    }
    return sections.filter((section) => section.length > 0);
  }

  async *#joined(inputs: readonly ManifestEntry[]): AsyncGenerator<Block, void> {
    for (const entry of inputs) yield* this.#files.blocksOf(entry);
  }

  async *#untilStopped(blocks: AsyncIterable<Block>): AsyncGenerator<Block, void> {
    const pacer = new Pacer();
    for await (const block of blocks) {
      this.signal.throwIfAborted();
      yield block;
      await pacer.breathe();
    }
  }

  async #write(blocks: AsyncIterable<Block>, { inputs, level }: Choice): Promise<ManifestEntry[]> {
    const { targetFileBytes } = this.settings;
    const groups = resized(this.#untilStopped(blocks), Math.min(ROW_GROUP_BYTES, targetFileBytes));
    const chunks = new ChunkEncoder((await loadZstd()).compress, this.settings);
    const added: ManifestEntry[] = [];
    try {
      for (let group = (await groups.next()).value; group; group = (await groups.next()).value) {
        const file = new DataFileEncoder(this.schema, chunks, new Pacer());
        async function* pieces(): AsyncGenerator<Uint8Array> {
          while (group) {
            const { rows, sequences } = group;
            const order = allRows(rows.length);
            yield Buffer.concat(
              await file.add(
                rows,
                sequenceVector(rows.length, (row) => sequences[row]!),
                order,
                order,
              ),
            );
            group = file.size < targetFileBytes ? (await groups.next()).value : undefined;
          }
          yield Buffer.concat(file.end());
        }
        const name = `data-${this.#stem}-${this.#written.length}.parquet`;
        const key = `${this.#files.partitioning.folderOf(inputs[0]!)}/${name}`;
        this.#written.push(key);
        await this.folder.store.write(key, pieces());
        added.push({ ...inputs[0]!, _FILE: { _FILE_NAME: name, ...file.describe(level, FROM_COMPACTION) } });
      }
    } finally {
      await groups.return();
    }
    return added;
  }
}

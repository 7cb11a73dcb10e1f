import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { RowRange } from '../../../formats/parquet/file-reader.ts';
import { type KeyCacheBudget, KeyLookup } from '../../../lake/key-lookup.ts';
import { Positions, PositionsByFile } from '../../../lake/positions.ts';
import { ColumnVector } from '../../../table/column-vector.ts';
import { mergeRuns } from '../../../table/runs/merge.ts';
import { compareRows } from '../../../table/runs/row-order.ts';
import { ADD, type ManifestEntry, nameOf } from '../format/manifests.ts';
import { shardId } from '../format/partitions.ts';
import type { SnapshotIndex } from '../format/snapshot-index.ts';
import type { TableFiles } from '../read/table-files.ts';
import type { Threads } from '../threads/tasks.ts';
import { changesBetween, deletionsOf, writeChangelog } from './lookup-changelog.ts';
import { pickLevelZero } from './pick.ts';
import { bitsOf, type CompactionSettings, type Rewrite } from './rewrite.ts';

/** What a lookup compaction adds to a snapshot, beside its index. */
export interface LookedUp {
  readonly data: ManifestEntry[];
  readonly changelog: ManifestEntry[];
}

/** The files that a commit is being built on. */
export interface LookupScope {
  readonly files: TableFiles;
  readonly settings: CompactionSettings;
  readonly index: SnapshotIndex;
  /** Gets the keys of the new data and changelog files. */
  readonly written: string[];
}

/** A commit waits for its lookups, which are therefore never cancelled. */
const NEVER_ABORTED = new AbortController().signal;

/**
 * Paimon's lookup compaction. It looks for the keys of level 0 in the higher levels, marks the rows that they replace in
 * deletion vectors or writes the changelog from them, and moves the files up. Until then, Flink and Spark pass over them.
 */
export class LookupCompaction {
  readonly #lookup: KeyLookup;

  constructor(
    private readonly threads: Threads,
    budget: KeyCacheBudget,
  ) {
    this.#lookup = new KeyLookup(budget);
  }

  /** `live` are all of the table's files. */
  async run(scope: LookupScope, live: readonly ManifestEntry[]): Promise<LookedUp> {
    const names = new Set(live.map(nameOf));
    this.#lookup.retain((name) => names.has(name));
    const due = [...groupBy(live, shardId).values()].filter((shard) => shard.some(isAtLevelZero));
    const results = await mapConcurrently(due, (shard) => this.#compact(scope, shard));
    return { data: results.flatMap(({ data }) => data), changelog: results.flatMap((it) => it.changelog) };
  }

  /** Writes a changelog that deletes all rows of these files. */
  async deleteAll(scope: LookupScope, live: readonly ManifestEntry[]): Promise<ManifestEntry[]> {
    const { files, settings, index, written } = scope;
    const changelog: ManifestEntry[] = [];
    // The changelog has yet to tell of the rows at level 0.
    for (const shard of groupBy(
      live.filter((entry) => !isAtLevelZero(entry)),
      shardId,
    ).values()) {
      const deleted = await index.deletedRowsOf(shard[0]!);
      const changes = deletionsOf(mergeRuns(files.runsOf(shard, deleted), files.target));
      changelog.push(...(await writeChangelog(files, settings, shard[0]!, changes, written)));
    }
    return changelog;
  }

  /** Moves the deletion vectors on past a merge. Rows of its inputs that were deleted while it ran go from its outputs too. */
  async applyLaterDeletes(
    { files, index }: Pick<LookupScope, 'files' | 'index'>,
    { unit: { inputs }, deleted: known }: Rewrite,
    delta: readonly ManifestEntry[],
  ): Promise<void> {
    const deleted = await index.deletedRowsOf(inputs[0]!);
    const outputs = delta.filter(({ _KIND }) => _KIND === ADD);
    const moved = new Set(outputs.map(nameOf));
    const replaced = delta.filter((entry) => !moved.has(nameOf(entry)) && deleted.has(nameOf(entry)));
    for (const entry of replaced) {
      const since = deleted.of(nameOf(entry)).without(new Positions(known.get(nameOf(entry))));
      await this.#find(files, entry, since.ranges(), outputs, (name, at) => deleted.of(name).add(at));
      deleted.delete(nameOf(entry));
    }
    if (replaced.length > 0) await index.setDeletedRows(inputs[0]!, deleted);
  }

  async #compact(scope: LookupScope, shard: readonly ManifestEntry[]): Promise<LookedUp> {
    const { files, settings, index, written } = scope;
    const [newest, older] = [shard.filter(isAtLevelZero), shard.filter((entry) => !isAtLevelZero(entry))];
    const deleted = await index.deletedRowsOf(shard[0]!);
    const replaced = new PositionsByFile();
    for (const entry of newest) {
      await this.#find(files, entry, undefined, older, (name, position) => {
        if (!deleted.get(name)?.has(position)) replaced.of(name).add(position);
      });
    }

    let changelog: ManifestEntry[] = [];
    if (settings.changelogProducer === 'lookup') {
      const oldRows = older
        .filter((entry) => replaced.has(nameOf(entry)))
        .map((entry) => files.runOf(entry, { only: replaced.get(nameOf(entry)) }));
      const changes = changesBetween(
        mergeRuns(oldRows, files.target),
        mergeRuns(files.runsOf(newest, deleted), files.target),
      );
      changelog = await writeChangelog(files, settings, shard[0]!, changes, written);
    }

    if (settings.hasDeletionVectors)
      for (const [name, positions] of replaced)
        for (const position of positions) deleted.of(name).add(position);
    const unit = pickLevelZero(shard, settings);
    const task = {
      schema: files.schema,
      unpublished: files.unpublished,
      settings,
      unit,
      deleted: bitsOf(unit, deleted),
    };
    const rewritten = await this.threads.rewrite(files.folder, task, NEVER_ABORTED);
    written.push(...rewritten.written);
    // A file with a deletion vector is never only moved.
    for (const name of task.deleted.keys()) deleted.delete(name);
    if (settings.hasDeletionVectors && replaced.size + task.deleted.size > 0)
      await index.setDeletedRows(shard[0]!, deleted);
    return { data: [...rewritten.entries], changelog };
  }

  /** Looks for the keys of some rows of one file, or of all, in other files. */
  async #find(
    files: TableFiles,
    entry: ManifestEntry,
    ranges: readonly RowRange[] | undefined,
    others: readonly ManifestEntry[],
    found: (name: string, position: number) => void,
  ): Promise<void> {
    const [first, last] = files.keyRange(entry);
    const overlapping = others.filter((other) => {
      const [otherFirst, otherLast] = files.keyRange(other);
      return compareRows(first, otherLast) <= 0 && compareRows(otherFirst, last) <= 0;
    });
    if (overlapping.length === 0 || ranges?.length === 0) return;
    let keys: ColumnVector[] | undefined;
    for await (const { vectors, length } of files.keysOf(entry, ranges)) {
      keys ??= vectors.map(({ type }) => new ColumnVector(type));
      keys.forEach((key, place) => key.append(vectors[place]!, 0, length));
    }
    for (const other of overlapping) {
      const name = nameOf(other);
      await this.#lookup.find(
        name,
        (some) => files.keysOf(other, some),
        keys!,
        (position) => found(name, position),
      );
    }
  }
}

export function isAtLevelZero({ _FILE }: ManifestEntry): boolean {
  return _FILE._LEVEL === 0;
}

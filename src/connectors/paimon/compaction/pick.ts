import { groupBy, sumOf } from '../../../base/collections.ts';
import { dueCount, mergeStart } from '../../../lake/compaction-choice.ts';
import { identityOf, inSequenceOrder, type ManifestEntry } from '../format/manifests.ts';
import type { WriteSettings } from '../options.ts';
import type { UpkeepSettings } from '../upkeep-settings.ts';

/** Files of one shard that are to become one sorted run. */
export interface CompactUnit {
  /** With a key, the newest run comes first. */
  readonly inputs: readonly ManifestEntry[];
  readonly level: number;
  /** Delete records have nothing left to cancel: the shard has no older run, or deletion vectors do their work. */
  readonly dropsDeletions: boolean;
}

interface SortedRun {
  readonly level: number;
  readonly files: readonly ManifestEntry[];
  readonly bytes: number;
}

export const bytesOf = (files: readonly ManifestEntry[]): number =>
  sumOf(files, ({ _FILE }) => _FILE._FILE_SIZE);

/** The sorted runs of a shard, newest first. Each file at level 0 is a run, and so is each higher level. */
export function sortedRuns(shard: readonly ManifestEntry[]): SortedRun[] {
  const runs = groupBy(shard, (entry) => entry._FILE._LEVEL || entry);
  const newest = ({ files }: SortedRun): number => Number(files[0]!._FILE._MAX_SEQUENCE_NUMBER);
  return [...runs.values()]
    .map((files) => ({ level: files[0]!._FILE._LEVEL, files, bytes: bytesOf(files) }))
    .sort((a, b) => a.level - b.level || newest(b) - newest(a));
}

/**
 * The oldest runs of a shard that have only `earlier` files. A table's writer keeps merging the newest runs, so a long
 * compaction beside it can succeed only without those.
 */
export function untouchedRuns(
  shard: readonly ManifestEntry[],
  earlier: readonly ManifestEntry[],
): ManifestEntry[] {
  const known = new Set(earlier.map(identityOf));
  const runs = sortedRuns(shard);
  const touched = runs.findLastIndex(({ files }) => files.some((entry) => !known.has(identityOf(entry))));
  return runs.slice(touched + 1).flatMap(({ files }) => files);
}

/** The newest runs of a shard with a key, if it has too many. `isFull` takes them all. */
export function pickRuns(
  shard: readonly ManifestEntry[],
  settings: UpkeepSettings,
  isFull: boolean,
): CompactUnit[] {
  const runs = sortedRuns(shard);
  const count = isFull ? runs.length : dueCount(runs, settings);
  return count === 0 ? [] : [unitOf(runs, count, settings.topLevel)];
}

/** Lookups need level 1, and merges need two more below the top one. */
const LEAST_TOP_LEVEL = 4;

const topLevelOf = ({ topLevel }: UpkeepSettings): number => Math.max(topLevel, LEAST_TOP_LEVEL);

/** The files that a lookup compaction takes: those of level 0, and as few others as will do. */
export function pickLevelZero(
  shard: readonly ManifestEntry[],
  settings: UpkeepSettings & WriteSettings,
): CompactUnit {
  const runs = sortedRuns(shard);
  const unit = unitOf(runs, runs.filter(({ level }) => level === 0).length, topLevelOf(settings));
  return { ...unit, dropsDeletions: unit.dropsDeletions || settings.hasDeletionVectors };
}

/** Like `pickRuns`, in a table with lookups. It leaves them level 1, so that they need not wait for a long merge. */
export function pickAboveLevelOne(
  shard: readonly ManifestEntry[],
  settings: UpkeepSettings,
  isFull: boolean,
): CompactUnit[] {
  const topLevel = topLevelOf(settings);
  const compactAtRuns = Math.min(settings.compactAtRuns, topLevel - 2);
  const older = shard.filter(({ _FILE }) => _FILE._LEVEL > (isFull ? 0 : 1));
  return pickRuns(older, { ...settings, topLevel, compactAtRuns }, isFull);
}

function unitOf(runs: readonly SortedRun[], count: number, topLevel: number): CompactUnit {
  // The result needs a level of its own above 0, and below those of the older runs.
  while (count < runs.length && runs[count]!.level <= 1) count++;
  const takesAll = count === runs.length;
  const level = takesAll ? Math.max(topLevel, runs.at(-1)!.level) : runs[count]!.level - 1;
  return { inputs: runs.slice(0, count).flatMap(({ files }) => files), level, dropsDeletions: takesAll };
}

/** Neighbouring small files of a shard without a key, and those of `outdated` schemas. */
export function pickSmallFiles(
  shard: readonly ManifestEntry[],
  settings: UpkeepSettings,
  isFull: boolean,
  outdated?: ReadonlySet<number>,
): CompactUnit[] {
  const isOutdated = ({ _FILE }: ManifestEntry): boolean => outdated?.has(Number(_FILE._SCHEMA_ID)) ?? false;
  const stretches: ManifestEntry[][] = [[]];
  for (const entry of inSequenceOrder(shard)) {
    if (entry._FILE._FILE_SIZE < settings.smallFileBytes || isOutdated(entry)) stretches.at(-1)!.push(entry);
    else stretches.push([]);
  }
  const due = (files: ManifestEntry[]): ManifestEntry[] => {
    if (isFull || bytesOf(files) >= settings.targetFileBytes) return files;
    if (files.length < settings.compactAtFiles) return [];
    return files.slice(mergeStart(files.map(({ _FILE }) => Number(_FILE._ROW_COUNT))));
  };
  return stretches
    .map(due)
    .filter((inputs) => inputs.length > 1 || inputs.some(isOutdated))
    .map((inputs) => ({ inputs, level: 0, dropsDeletions: false }));
}

import { groupBy, sumOf } from '../../../base/collections.ts';
import { dueCount, type MergeTriggers } from '../../../lake/compaction-choice.ts';
import { compareValues } from '../../../table/runs/row-order.ts';
import type { TargetSchema } from '../../../table/target-schema.ts';
import { keyRangeOf, mayOverlap } from '../files/data-files.ts';
import type { PositionsByFile } from '../../../lake/positions.ts';
import { runNameOf } from '../files/rewrite.ts';
import type { Entry } from '../format/manifests.ts';

const TRIGGERS: MergeTriggers = { compactAtRuns: 5, maxAmplificationPercent: 200, sizeRatioPercent: 1 };
/** A file is rewritten once this share of its rows is deleted, which is Iceberg's own default. */
const DELETED_SHARE = 0.3;
/** Fewer deleted rows are not worth a commit. They go when their file is merged. */
const LEAST_DELETED_ROWS = 1000;
/** A file of this share of the target size is merged only if its keys lie among those of another. */
const LARGE_SHARE = 1 / 16;

const bytesOf = (files: readonly Entry[]): number =>
  sumOf(files, ({ data_file }) => data_file.file_size_in_bytes);

/** The sorted runs of a partition that compaction would merge, the smallest first. */
export function sortedRuns(
  files: readonly Entry[],
  target: TargetSchema,
  targetFileBytes: number,
): Entry[][] {
  const ranged = files.map((entry) => ({
    entry,
    run: runNameOf(entry.data_file),
    range: keyRangeOf(entry.data_file, target),
  }));
  // In the order of their least keys, a file overlaps some earlier one only if it overlaps the one that reaches furthest.
  const overlapping = new Set<Entry>();
  let furthest: (typeof ranged)[number] | undefined;
  for (const file of ranged.toSorted((a, b) => compareValues(a.range[0], b.range[0]))) {
    if (furthest && furthest.run !== file.run && mayOverlap(furthest.range, file.range))
      overlapping.add(furthest.entry).add(file.entry);
    const [end, otherEnd] = [file.range[1], furthest?.range[1]];
    if (otherEnd === undefined || end === null || (otherEnd !== null && compareValues(end, otherEnd) > 0))
      furthest = file;
  }
  const unsettled = ranged.filter(
    ({ entry }) =>
      bytesOf([entry]) < LARGE_SHARE * targetFileBytes ||
      (target.primaryKey.length > 0 && overlapping.has(entry)),
  );
  return Array.from(groupBy(unsettled, ({ run }) => run).values(), (run) =>
    run.map(({ entry }) => entry),
  ).sort((a, b) => bytesOf(a) - bytesOf(b));
}

/** The data files of a partition that are due to be merged. */
export function pickDataFiles(
  files: readonly Entry[],
  runs: readonly Entry[][],
  deleted: PositionsByFile,
): Entry[] {
  const count = dueCount(
    runs.map((run) => ({ bytes: bytesOf(run) })),
    TRIGGERS,
  );
  if (count > 0) return runs.slice(0, count).flat();
  return files.filter(
    ({ data_file }) =>
      (deleted.get(data_file.file_path)?.size ?? 0) >=
      Math.max(LEAST_DELETED_ROWS, DELETED_SHARE * Number(data_file.record_count)),
  );
}

/** The delete files of a partition that are due to be merged. `liveRowsOf` counts the rows that are of live data files. */
export function pickDeleteFiles(files: readonly Entry[], liveRowsOf: (file: Entry) => number): Entry[] {
  const isStale = (file: Entry): boolean => 2 * liveRowsOf(file) < file.data_file.record_count;
  const others = files.filter((file) => !isStale(file)).sort((a, b) => liveRowsOf(a) - liveRowsOf(b));
  const count = dueCount(
    others.map((file) => ({ bytes: liveRowsOf(file) })),
    TRIGGERS,
  );
  return [...files.filter(isStale), ...others.slice(0, count)];
}

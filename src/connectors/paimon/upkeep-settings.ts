import { refusal } from '../../base/errors.ts';
import { MILLIS_PER_DAY, parseDuration, parseInteger, parseSize } from '../../base/units.ts';

/** What a table's options ask of its upkeep. The names are Paimon's, and so are the defaults but for that of tags. */
export interface UpkeepSettings {
  /** Another process compacts and expires. */
  readonly writeOnly: boolean;
  readonly compactAtRuns: number;
  readonly stallAboveRuns: number;
  readonly topLevel: number;
  readonly maxAmplificationPercent: number;
  readonly sizeRatioPercent: number;
  readonly targetFileBytes: number;
  /** A smaller file is rewritten along with its neighbours, even if it overlaps none. */
  readonly smallFileBytes: number;
  /** For tables without a key. */
  readonly compactAtFiles: number;
  readonly manifests: ManifestSettings;
  readonly retention: Retention;
}

export interface ManifestSettings {
  readonly mergeAtCount: number;
  readonly targetBytes: number;
  readonly mergeAllAtBytes: number;
}

export interface Retention {
  readonly minCount: number;
  readonly maxCount: number;
  readonly timeMs: number;
  readonly perPass: number;
  readonly consumerMs: number;
  /** For the tags that Tailrace creates. Each tag has its own time. */
  readonly tagMs: number;
  readonly expiresTags: boolean;
}

const MAX_INT = 2 ** 31 - 1;

/** `valueOf` gives an option if it is set, and `label` says where the user finds it. */
export function upkeepSettings(
  valueOf: (name: string) => string | undefined,
  label: (name: string) => string,
  hasKey: boolean,
): UpkeepSettings {
  const option = <T>(name: string, parse: (text: string, name: string) => T, fallback: T): T => {
    const text = valueOf(name);
    return text === undefined ? fallback : parse(text, label(name));
  };
  const count = (name: string, least: number, fallback: number): number =>
    option(name, (text, where) => parseInteger(text, where, least, MAX_INT), fallback);
  const time = (name: string, fallback: number): number =>
    option(name, (text, where) => parseDuration(text, where, 0), fallback);
  const megabytes = (name: string, fallback: number): number => option(name, parseSize, fallback * 2 ** 20);

  const compactAtRuns = count('num-sorted-run.compaction-trigger', 1, 5);
  const targetFileBytes = megabytes('target-file-size', hasKey ? 128 : 256);
  const minCount = count('snapshot.num-retained.min', 1, 10);
  const maxCount = count('snapshot.num-retained.max', 1, MAX_INT);
  if (maxCount < minCount) {
    throw refusal(
      `${label('snapshot.num-retained.max')} is ${maxCount}, which is less than snapshot.num-retained.min, ${minCount}. Set both.`,
    );
  }
  return {
    writeOnly: option('write-only', parseBoolean, option('write.compaction-skip', parseBoolean, false)),
    compactAtRuns,
    stallAboveRuns: Math.max(compactAtRuns, count('num-sorted-run.stop-trigger', 1, compactAtRuns + 3)),
    topLevel: count('num-levels', 2, compactAtRuns + 1) - 1,
    maxAmplificationPercent: count('compaction.max-size-amplification-percent', 0, 200),
    sizeRatioPercent: count('compaction.size-ratio', 0, 1),
    targetFileBytes,
    smallFileBytes: targetFileBytes * option('compaction.small-file-ratio', parseRatio, 0.7),
    compactAtFiles: count('compaction.min.file-num', 1, 5),
    manifests: {
      mergeAtCount: count('manifest.merge-min-count', 1, 30),
      targetBytes: megabytes('manifest.target-file-size', 8),
      mergeAllAtBytes: megabytes('manifest.full-compaction-threshold-size', 16),
    },
    // Java can keep a changelog longer than its snapshot. Here the snapshot stays as long.
    retention: {
      minCount: Math.max(minCount, count('changelog.num-retained.min', 1, 1)),
      maxCount: Math.max(maxCount, count('changelog.num-retained.max', 1, 1)),
      timeMs: Math.max(time('snapshot.time-retained', 3_600_000), time('changelog.time-retained', 0)),
      perPass: count('snapshot.expire.limit', 1, 50),
      consumerMs: time('consumer.expiration-time', Infinity),
      tagMs: time('tag.default-time-retained', 30 * MILLIS_PER_DAY),
      expiresTags: option('tag.time-expire-enabled', parseBoolean, true),
    },
  };
}

/** The options that `upkeepSettings` looks at. */
export const UPKEEP_OPTIONS = new Set<string>();
upkeepSettings((name) => void UPKEEP_OPTIONS.add(name), String, true);

export function parseBoolean(text: string, name: string): boolean {
  if (/^(true|false)$/i.test(text.trim())) return /true/i.test(text);
  throw refusal(`${name} is "${text}". Give true or false.`);
}

function parseRatio(text: string, name: string): number {
  if (Number(text) > 0 && Number(text) <= 1) return Number(text);
  throw refusal(`${name} is "${text}". Give a number above 0 and up to 1.`);
}

import { refusal, unsupported } from '../../base/errors.ts';
import { parseInteger, parseSize } from '../../base/units.ts';
import type { TableSchema } from '../../table/schema.ts';
import { parseBoolean, UPKEEP_OPTIONS, upkeepSettings } from './upkeep-settings.ts';

export type Options = ReadonlyMap<string, string>;

export const BUCKET = 'bucket';
export const BUCKET_KEY = 'bucket-key';
export const CHANGELOG_PRODUCER = 'changelog-producer';
export const DELETION_VECTORS = 'deletion-vectors.enabled';
const TARGET_ROWS = 'dynamic-bucket.target-row-num';
const MAX_DYNAMIC_BUCKETS = 'dynamic-bucket.max-buckets';
const STATS_MODE = 'metadata.stats-mode';
const ZSTD_LEVEL = 'file.compression.zstd-level';
const PARQUET_VERSION = 'parquet.writer.version';
const WRITE_BUFFER_SIZE = 'write-buffer-size';

/** The value of `bucket` with which rows get their buckets only in a later compaction. */
export const POSTPONED = '-2';
const DEFAULT_BUCKETS = '4';
const MAX_BUCKETS = 2 ** 20;
const MAX_WRITE_BUFFER_BYTES = 2 ** 30;

/** Options that change what files hold or how rows merge, and the one value of each that we implement. */
export const FIXED = new Map([
  ['type', 'table'],
  ['branch', 'main'],
  ['merge-engine', 'deduplicate'],
  ['bucket-function.type', 'default'],
  ['file.format', 'parquet'],
  ['file.compression', 'zstd'],
  ['manifest.format', 'avro'],
  ['manifest.compression', 'zstd'],
  ['metadata.stats-keep-first-n-columns', '-1'],
  ['data-file.prefix', 'data-'],
  ['data-file.external-paths.strategy', 'none'],
  ['changelog-file.prefix', 'changelog-'],
  ['changelog-file.format', 'parquet'],
  ['changelog-file.compression', 'zstd'],
  ['changelog-file.stats-mode', 'truncate(16)'],
  ['write.sequence-number-init-mode', 'scan'],
  ...`chain-table.enabled changelog-producer.row-deduplicate data-evolution.enabled data-file.thin-mode
      deduplicate.ignore-delete file.suffix.include.compression first-row.ignore-delete
      force-lookup ignore-delete ignore-update-before partial-update.ignore-delete pk-clustering-override
      primary-key.nullable row-tracking.enabled sequence.snapshot-ordering`
    .split(/\s+/)
    .map((name) => [name, 'false'] as const),
]);

/** Options that change files or merging too, and that we do not implement with any value. */
const NEVER = [
  /^(primary-key|partition|sequence\.field|rowkind\.field)$/,
  /^data-file\.(external-paths|path-directory)$/,
  /^(file\.format|file\.compression|metadata\.stats-mode)\.per\.level$/,
  /^fields\..+\.(aggregate-function|sequence-group|default-value|stats-mode)$/,
  /^fields\.default-aggregate-function$/,
  /^(file-index\..+|pk-.+\.index|clustering)\.columns$/,
  /^record-level\.(expire-time|time-field)$/,
  /^(blob|blob-descriptor|blob-view|vector)-field$/,
  /^(blob\.stored-descriptor-fields|vector\.file\.format|(parquet\.)?variant\.shreddingSchema)$/,
];

const IF_STORED =
  'Do that with ALTER TABLE in Flink or Spark, and never by hand: its files may depend on it. If Paimon refuses, copy the rows into a new table.';

/** These say how to write, and not what a table is, so the user's values also hold for a table that exists. */
const TUNING = new Set([
  STATS_MODE,
  TARGET_ROWS,
  MAX_DYNAMIC_BUCKETS,
  ZSTD_LEVEL,
  PARQUET_VERSION,
  WRITE_BUFFER_SIZE,
  ...UPKEEP_OPTIONS,
]);
const LAYOUT = new Set([
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  DELETION_VECTORS,
  'deletion-vectors.bitmap64',
  'index-file-in-data-file-dir',
  'partition.legacy-name',
  'partition.default-name',
]);

/** The settings that may differ from one file of a table to the next. */
export interface FileSettings {
  readonly zstdLevel: number;
  /** Whether integers may be delta-encoded, which Parquet's first version and some older readers lack. */
  readonly packsIntegers: boolean;
  /** What manifests say of a file's values. A number asks for bounds too, with up to so many characters of text. */
  readonly statsMode: 'none' | 'counts' | number;
}

export interface DynamicBuckets {
  readonly targetRows: number;
  readonly maxBuckets: number | undefined;
}

/** What a table's options ask of its writer. */
export interface WriteSettings extends FileSettings {
  readonly partitionKeys: readonly string[];
  /** -1 for dynamic buckets, and for a table without a key whose rows all go to bucket 0. */
  readonly bucketCount: number;
  readonly dynamicBuckets: DynamicBuckets | undefined;
  /** Undefined stands for the primary key without the partition columns. */
  readonly bucketKey: readonly string[] | undefined;
  readonly changelogProducer: 'none' | 'input' | 'lookup';
  /** Whether each flush writes changelog files. */
  readonly writesChangelog: boolean;
  readonly hasDeletionVectors: boolean;
  /** Whether new files need a `LookupCompaction`. */
  readonly needsLookup: boolean;
}

/** Refuses options that we cannot honour. `label` turns an option's name into where the user finds it. */
export function writeSettings(
  options: Options,
  label: (name: string) => string,
  hasKey: boolean,
  isStored = false,
): Omit<WriteSettings, 'partitionKeys'> {
  for (const [name, value] of options) {
    const implemented = FIXED.get(name);
    const refused = implemented ? value.toLowerCase() !== implemented : NEVER.some((it) => it.test(name));
    if (!refused) continue;
    const remedy = implemented ? `Set it to ${implemented}, or remove it.` : 'Remove it.';
    throw unsupported(`${label(name)} = ${value}`, isStored ? `${remedy} ${IF_STORED}` : remedy);
  }
  const buckets = options.get(BUCKET) ?? '-1';
  if (buckets === POSTPONED)
    throw unsupported(
      `${label(BUCKET)} = ${buckets} (postponed buckets)`,
      'Use a fixed number, such as 4, or -1.',
    );
  const bucketCount = buckets === '-1' ? -1 : parseInteger(buckets, label(BUCKET), 1, MAX_BUCKETS);
  const bucketKey = options.get(BUCKET_KEY)?.trim() ? options.get(BUCKET_KEY)!.split(',') : undefined;
  if (!hasKey && bucketCount > 0 !== (bucketKey !== undefined)) {
    throw refusal(
      `${label(BUCKET)} and ${BUCKET_KEY} go together in a table without a primary key. Give both, or neither.`,
    );
  }
  const isDynamic = hasKey && bucketCount < 0;
  if (isDynamic && bucketKey)
    throw refusal(
      `${label(BUCKET_KEY)} needs a fixed number of buckets. Remove it, or set ${BUCKET} to one.`,
    );
  const hasDeletionVectors = parseBoolean(options.get(DELETION_VECTORS) ?? 'false', label(DELETION_VECTORS));
  if (hasDeletionVectors && !hasKey)
    throw unsupported(`${label(DELETION_VECTORS)} in a table without a primary key`, 'Remove it.');
  const producer = changelogProducer(options);
  if (producer !== 'none' && producer !== 'input' && producer !== 'lookup') {
    throw unsupported(
      `${label(CHANGELOG_PRODUCER)} = ${producer}`,
      'Use input, which gives every change, or lookup.',
    );
  }
  if (producer !== 'none' && !hasKey) {
    throw refusal(`${label(CHANGELOG_PRODUCER)} needs a table with a primary key. Remove it.`);
  }
  const version = options.get(PARQUET_VERSION) ?? 'v2';
  if (!/^(v[12]|PARQUET_[12]_0)$/.test(version)) {
    throw refusal(`${label(PARQUET_VERSION)} is "${version}". Give v1 or v2.`);
  }
  return {
    packsIntegers: version.includes('2'),
    bucketCount,
    dynamicBuckets: isDynamic ? dynamicBucketsOf(options, label) : undefined,
    bucketKey,
    changelogProducer: producer,
    writesChangelog: producer === 'input',
    hasDeletionVectors,
    needsLookup: hasDeletionVectors || producer === 'lookup',
    statsMode: parseStatsMode(options.get(STATS_MODE) ?? 'truncate(16)', label(STATS_MODE)),
    zstdLevel: parseInteger(options.get(ZSTD_LEVEL) ?? 1, label(ZSTD_LEVEL), -22, 22),
  };
}

export function changelogProducer(options: Options): string {
  return options.get(CHANGELOG_PRODUCER)?.toLowerCase() ?? 'none';
}

function dynamicBucketsOf(options: Options, label: (name: string) => string): DynamicBuckets {
  const most = options.get(MAX_DYNAMIC_BUCKETS) ?? '-1';
  return {
    targetRows: parseInteger(
      options.get(TARGET_ROWS) ?? 2_000_000,
      label(TARGET_ROWS),
      1,
      Number.MAX_SAFE_INTEGER,
    ),
    maxBuckets: most === '-1' ? undefined : parseInteger(most, label(MAX_DYNAMIC_BUCKETS), 1, 2 ** 15 - 1),
  };
}

function parseStatsMode(text: string, name: string): FileSettings['statsMode'] {
  const mode = text.toLowerCase();
  if (mode === 'none' || mode === 'counts') return mode;
  const chars = mode === 'full' ? Infinity : Number(/^truncate\((\d+)\)$/.exec(mode)?.[1]);
  if (chars > 0) return chars;
  throw refusal(`${name} is "${text}". Give none, counts, full, or a length as in truncate(16).`);
}

const propertyLabel = (name: string): string => `table.properties.${name}`;

/** The user's `table.properties`, checked. */
export class TableProperties {
  /** What the user gave, without the blanks that Paimon would take for part of a value. */
  readonly given: Options;
  /** The options of a table that we create. */
  readonly forNewTable: Options;
  readonly settings: WriteSettings;
  readonly writeBufferBytes: number;

  /** `label` turns an option's name into where the user gave it. */
  constructor(
    properties: Options,
    hasKey = true,
    readonly label = propertyLabel,
  ) {
    this.given = new Map(
      [...properties].map(([name, value]) => [
        name,
        name === BUCKET_KEY ? value.trim().replace(/\s*,\s*/g, ',') : value.trim(),
      ]),
    );
    this.forNewTable = new Map([
      [BUCKET, hasKey ? DEFAULT_BUCKETS : '-1'],
      ['file.format', 'parquet'],
      ...this.given,
    ]);
    this.settings = { ...writeSettings(this.forNewTable, label, hasKey), partitionKeys: [] };
    this.writeBufferBytes = writeBufferBytes(
      this.given.get(WRITE_BUFFER_SIZE) ?? '64 mb',
      label(WRITE_BUFFER_SIZE),
    );
    upkeepSettings((name) => this.given.get(name), label, hasKey);
  }

  /** With the options that a transform gives one table, which win. */
  for(table: TableSchema | undefined): TableProperties {
    const own = table?.traits?.options;
    if (!own) return this;
    const label = (name: string): string => (own.has(name) ? `${name} in table-options` : this.label(name));
    return new TableProperties(new Map([...this.given, ...own]), table.primaryKey.length > 0, label);
  }

  /** The options that override those of an existing table. */
  get tuning(): Options {
    return new Map([...this.given].filter(([name]) => TUNING.has(name)));
  }

  /** The options that are there for other engines. */
  get onlyStored(): string[] {
    return [...this.given.keys()].filter((name) => ![TUNING, LAYOUT, FIXED].some((known) => known.has(name)));
  }

  get notices(): string[] {
    const names = this.onlyStored.map(this.label).join(', ');
    return names ? [`${names}: stored in new tables for other engines. Tailrace does not act on them.`] : [];
  }
}

function writeBufferBytes(size: string, name: string): number {
  const bytes = parseSize(size, name);
  if (bytes <= MAX_WRITE_BUFFER_BYTES) return bytes;
  throw refusal(`${name} is "${size}". Give at most 1 gb.`);
}

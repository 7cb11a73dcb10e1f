import { TailraceError, unsupported } from '../../base/errors.ts';
import { parseInteger, parseSize } from '../../base/units.ts';

export type Options = ReadonlyMap<string, string>;

export const BUCKET = 'bucket';
export const BUCKET_KEY = 'bucket-key';
export const CHANGELOG_PRODUCER = 'changelog-producer';
const ZSTD_LEVEL = 'file.compression.zstd-level';
const PARQUET_VERSION = 'parquet.writer.version';
const WRITE_BUFFER_SIZE = 'write-buffer-size';
const WRITE_ONLY = 'write-only';

const DEFAULT_BUCKETS = '4';
const MAX_BUCKETS = 2 ** 20;
const MAX_WRITE_BUFFER_BYTES = 2 ** 30;

/** Options that change what files hold or how rows merge, and the one value of each that we implement. */
const FIXED = new Map([
  ['type', 'table'],
  ['branch', 'main'],
  ['merge-engine', 'deduplicate'],
  ['bucket-function.type', 'default'],
  ['file.format', 'parquet'],
  ['file.compression', 'zstd'],
  ['manifest.format', 'avro'],
  ['manifest.compression', 'zstd'],
  ['metadata.stats-mode', 'truncate(16)'],
  ['metadata.stats-keep-first-n-columns', '-1'],
  ['data-file.prefix', 'data-'],
  ['data-file.external-paths.strategy', 'none'],
  ['changelog-file.prefix', 'changelog-'],
  ['changelog-file.format', 'parquet'],
  ['changelog-file.compression', 'zstd'],
  ['changelog-file.stats-mode', 'truncate(16)'],
  ['write.sequence-number-init-mode', 'scan'],
  ...`chain-table.enabled changelog-producer.row-deduplicate data-evolution.enabled data-file.thin-mode
      deduplicate.ignore-delete deletion-vectors.enabled file.suffix.include.compression first-row.ignore-delete
      force-lookup ignore-delete ignore-update-before partial-update.ignore-delete pk-clustering-override
      primary-key.nullable row-tracking.enabled sequence.snapshot-ordering`
    .split(/\s+/)
    .map((name) => [name, 'false'] as const),
]);

/** Options of the same kind that we implement for no value. */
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

const COMPACTION =
  /^(compaction\.|full-compaction\.|num-sorted-run\.|num-levels$|commit\.force-compact$|lookup-compact)/;

const ACTED_ON = new Set([
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  ZSTD_LEVEL,
  PARQUET_VERSION,
  WRITE_BUFFER_SIZE,
  WRITE_ONLY,
]);

/** These may differ from one file of a table to the next. */
export interface FileSettings {
  readonly zstdLevel: number;
  /** Whether integers may be delta-encoded, which Parquet's first version and some older readers lack. */
  readonly packsIntegers: boolean;
}

/** What a table's options ask of its writer. */
export interface WriteSettings extends FileSettings {
  readonly bucketCount: number;
  /** Undefined stands for the primary key. */
  readonly bucketKey: readonly string[] | undefined;
  readonly writesChangelog: boolean;
}

/** Refuses options that we cannot honour. `label` turns an option's name into where the user finds it. */
export function writeSettings(options: Options, label: (name: string) => string): WriteSettings {
  for (const [name, value] of options) {
    const implemented = FIXED.get(name);
    const refused = implemented ? value.toLowerCase() !== implemented : NEVER.some((it) => it.test(name));
    if (!refused) continue;
    const remedy = implemented ? `Set it to ${implemented}, or remove it.` : 'Remove it.';
    throw unsupported(`${label(name)} = ${value}`, remedy);
  }
  const buckets = options.get(BUCKET) ?? '-1';
  if (buckets === '-1' || buckets === '-2') {
    const mode = buckets === '-1' ? 'dynamic' : 'postponed';
    throw unsupported(`${label(BUCKET)} = ${buckets} (${mode} buckets)`, 'Use a fixed number, such as 4.');
  }
  const producer = options.get(CHANGELOG_PRODUCER)?.toLowerCase() ?? 'none';
  if (producer !== 'none' && producer !== 'input') {
    throw unsupported(`${label(CHANGELOG_PRODUCER)} = ${producer}`, 'Use input, which gives every change.');
  }
  const version = options.get(PARQUET_VERSION) ?? 'v2';
  if (!/^(v[12]|PARQUET_[12]_0)$/.test(version)) {
    throw new TailraceError('config', `${label(PARQUET_VERSION)} is "${version}". Give v1 or v2.`);
  }
  return {
    packsIntegers: version.includes('2'),
    bucketCount: parseInteger(buckets, label(BUCKET), 1, MAX_BUCKETS),
    bucketKey: options.get(BUCKET_KEY)?.trim() ? options.get(BUCKET_KEY)!.split(',') : undefined,
    writesChangelog: producer === 'input',
    zstdLevel: parseInteger(options.get(ZSTD_LEVEL) ?? 1, label(ZSTD_LEVEL), -22, 22),
  };
}

export const propertyLabel = (name: string): string => `table.properties.${name}`;

/** The user's `table.properties`, checked. */
export class TableProperties {
  /** What the user gave, without the blanks that Paimon would take for part of a value. */
  readonly given: Options;
  /** The options of a table that we create. */
  readonly forNewTable: Options;
  readonly settings: WriteSettings;
  readonly writeBufferBytes: number;

  constructor(properties: Options) {
    this.given = new Map(
      [...properties].map(([name, value]) => [
        name,
        name === BUCKET_KEY ? value.trim().replace(/\s*,\s*/g, ',') : value.trim(),
      ]),
    );
    this.forNewTable = new Map([[BUCKET, DEFAULT_BUCKETS], ['file.format', 'parquet'], ...this.given]);
    this.settings = writeSettings(this.forNewTable, propertyLabel);
    this.writeBufferBytes = writeBufferBytes(this.given);
    refuseCompaction(this.given);
  }

  /** An existing table's settings, in which the user has the last word on how files are encoded. */
  applyTo(table: WriteSettings): WriteSettings {
    const { zstdLevel } = this.given.has(ZSTD_LEVEL) ? this.settings : table;
    const { packsIntegers } = this.given.has(PARQUET_VERSION) ? this.settings : table;
    return { ...table, zstdLevel, packsIntegers };
  }

  /** The options that are there for other engines. */
  get onlyStored(): string[] {
    return [...this.given.keys()].filter((name) => !ACTED_ON.has(name) && !FIXED.has(name));
  }

  get notices(): string[] {
    const names = this.onlyStored.map(propertyLabel).join(', ');
    return names ? [`${names}: stored in new tables for other engines. Tailrace does not act on them.`] : [];
  }
}

function writeBufferBytes(given: Options): number {
  const size = given.get(WRITE_BUFFER_SIZE) ?? '64 mb';
  const bytes = parseSize(size, propertyLabel(WRITE_BUFFER_SIZE));
  if (bytes <= MAX_WRITE_BUFFER_BYTES) return bytes;
  throw new TailraceError('config', `${propertyLabel(WRITE_BUFFER_SIZE)} is "${size}". Give at most 1 gb.`);
}

function refuseCompaction(given: Options): void {
  const writeOnly = given.get(WRITE_ONLY)?.toLowerCase() ?? 'false';
  if (writeOnly === 'true') return;
  if (writeOnly !== 'false') {
    throw new TailraceError('config', `${propertyLabel(WRITE_ONLY)} is "${writeOnly}". Give true or false.`);
  }
  const name = [...given.keys()].find((option) => COMPACTION.test(option));
  if (name === undefined) return;
  throw unsupported(
    `Compaction, which ${propertyLabel(name)} tunes,`,
    `Remove it, or set ${propertyLabel(WRITE_ONLY)} to true and run Paimon's own compaction job on the table.`,
  );
}

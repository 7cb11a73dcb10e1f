import { refusal } from '../../base/errors.ts';
import { MILLIS_PER_DAY, parseInteger, parseSize } from '../../base/units.ts';
import { parseWord } from '../../replication/contracts/yaml-keys.ts';
import { FORMAT_VERSION, type Properties } from './format/metadata.ts';

const PREFIX = 'table.properties.';

/** They are stored in each new table. Iceberg's own five days of snapshots would be 86,400 of ours. */
const DEFAULTS = {
  'write.target-file-size-bytes': String(128 * 2 ** 20),
  'write.parquet.compression-codec': 'zstd',
  'write.metadata.delete-after-commit.enabled': 'true',
  'write.metadata.previous-versions-max': '100',
  'history.expire.max-snapshot-age-ms': '3600000',
  'history.expire.min-snapshots-to-keep': '10',
};

/** Properties that would change the files, with the one value that Tailrace implements. */
const FIXED = new Map([
  ['format-version', String(FORMAT_VERSION)],
  ['write.format.default', 'parquet'],
  ['write.delete.format.default', 'parquet'],
  ['write.parquet.compression-codec', 'zstd'],
]);
const PATH_PROPERTIES = /^write\.(data\.path|metadata\.path|object-storage\.|location-provider\.)/;

export interface Settings {
  readonly writeBufferBytes: number;
  readonly targetFileBytes: number;
  readonly zstdLevel: number;
  /** Another engine compacts and expires the table. */
  readonly writeOnly: boolean;
  /** It is false if other catalogs or branches may name the files. */
  readonly deletesFiles: boolean;
  readonly snapshotMs: number;
  readonly minSnapshots: number;
  /** For the tags that Tailrace creates. */
  readonly tagMs: number;
  readonly metadataVersions: number;
  readonly deletesMetadata: boolean;
}

/** Later properties override earlier ones. */
export function settingsOf(...layers: readonly (Properties | undefined)[]): Settings {
  const properties = Object.assign({}, DEFAULTS, ...layers) as Properties;
  const count = (name: string, min: number, otherwise?: number, max = Number.MAX_SAFE_INTEGER): number =>
    parseInteger(properties[name] ?? otherwise!, PREFIX + name, min, max);
  const flag = (name: string, otherwise = 'false'): boolean =>
    parseWord(properties[name] ?? otherwise, PREFIX + name, ['true', 'false']) === 'true';
  return {
    writeBufferBytes: parseSize(properties['write-buffer-size'] ?? '64 mb', `${PREFIX}write-buffer-size`),
    targetFileBytes: count('write.target-file-size-bytes', 1),
    zstdLevel: count('write.parquet.compression-level', -22, 1, 22),
    writeOnly: flag('write-only') || !flag('gc.enabled', 'true'),
    deletesFiles: flag('gc.enabled', 'true'),
    snapshotMs: count('history.expire.max-snapshot-age-ms', 0),
    minSnapshots: count('history.expire.min-snapshots-to-keep', 1),
    tagMs: count('history.expire.max-ref-age-ms', 1, 30 * MILLIS_PER_DAY),
    metadataVersions: count('write.metadata.previous-versions-max', 1),
    deletesMetadata: flag('write.metadata.delete-after-commit.enabled'),
  };
}

/** Returns what a new table stores, and throws at a property that Tailrace cannot honour. */
export function propertiesForNewTable(
  given: Properties,
  label = (name: string): string => PREFIX + name,
): Properties {
  for (const [name, value] of Object.entries(given)) {
    if (FIXED.has(name) && value.toLowerCase() !== FIXED.get(name))
      throw refusal(`${label(name)} is "${value}", and Tailrace writes only ${FIXED.get(name)}. Remove it.`);
    if (/^(tag|snapshot)\./.test(name))
      throw refusal(
        `${label(name)} is Paimon's. For Iceberg, give history.expire.max-ref-age-ms for tags, and history.expire.max-snapshot-age-ms for snapshots.`,
      );
    if (PATH_PROPERTIES.test(name) || name.startsWith('tailrace.'))
      throw refusal(`${label(name)} is for Tailrace to choose. Remove it.`);
  }
  settingsOf(given);
  const stored = Object.entries(given).filter(([name]) => name !== 'format-version');
  return { ...DEFAULTS, ...Object.fromEntries(stored) };
}

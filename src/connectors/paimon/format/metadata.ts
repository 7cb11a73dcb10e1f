import { KIND_TYPE } from '../../../table/change-batch.ts';
import type { ColumnType } from '../../../table/schema.ts';
import { describeType, parseType, type TypeJson } from './types.ts';

interface Field {
  readonly id: number;
  readonly name: string;
  readonly type: TypeJson;
  readonly description?: string | null;
}

export const FIRST_SNAPSHOT = 'tailrace.first-snapshot';

/** `schema/schema-<id>`. */
export interface SchemaFile {
  readonly version?: number;
  readonly id: number;
  readonly fields: readonly Field[];
  readonly highestFieldId: number;
  readonly partitionKeys: readonly string[];
  readonly primaryKeys: readonly string[];
  readonly options: Readonly<Record<string, string>>;
  readonly comment?: string | null;
  readonly timeMillis: number;
  /** Only while it is staged, and never in a file: its comments come from the source, so they must be stored too. */
  readonly setsComments?: true;
  /** The id of the snapshot that was committed right after it. Other engines ignore it. */
  readonly [FIRST_SNAPSHOT]?: number;
}

/** `snapshot/snapshot-<id>`. Java writes null for some of the optional fields. */
export interface Snapshot {
  readonly version: number;
  readonly id: number;
  readonly schemaId: number;
  readonly baseManifestList: string;
  readonly baseManifestListSize?: number;
  readonly deltaManifestList: string;
  readonly deltaManifestListSize?: number;
  readonly changelogManifestList?: string | null;
  readonly changelogManifestListSize?: number;
  readonly indexManifest?: string | null;
  readonly commitUser: string;
  /** Rounded above 2^53, where batch jobs have theirs. Only our own are ever compared. */
  readonly commitIdentifier: number;
  readonly commitKind: 'APPEND' | 'COMPACT' | 'OVERWRITE' | 'ANALYZE';
  readonly timeMillis: number;
  readonly totalRecordCount: number;
  readonly deltaRecordCount: number;
  readonly changelogRecordCount?: number;
  /** Other engines set these two. */
  readonly watermark?: number | null;
  readonly statistics?: string | null;
  readonly properties?: Readonly<Record<string, string>> | null;
}

/** The snapshot property that holds the token of a commit of ours. */
export const TOKEN_PROPERTY = 'tailrace.commit-token';

/** In the snapshot of a purge: the id of the last one before it that had anything for a streaming reader. */
export const LAST_CHANGE_PROPERTY = 'tailrace.last-change';

export function isOurs({ properties }: Snapshot): boolean {
  return properties?.[TOKEN_PROPERTY] !== undefined;
}

/** Only the end of the commit user counts, because its prefix may change between runs. */
export function isOfState({ commitUser }: Snapshot, stateId: string): boolean {
  return commitUser.endsWith(`-${stateId}`);
}

export function changesRows({ commitKind, deltaRecordCount }: Snapshot): boolean {
  if (commitKind === 'APPEND') return deltaRecordCount !== 0;
  return commitKind !== 'COMPACT' && commitKind !== 'ANALYZE';
}

// The columns that a data file of a primary-key table has before the table's own: a copy of the key, and a record's
// sequence number and kind.

export const KEY_PREFIX = '_KEY_';
export const KEY_FIELD_ID_BASE = 2 ** 30 - 1;

export const SEQUENCE_TYPE = { name: 'BIGINT' } as const;

export const RECORD_FIELDS = [
  { id: 2 ** 31 - 2, name: '_SEQUENCE_NUMBER', type: SEQUENCE_TYPE, nullable: false },
  { id: 2 ** 31 - 3, name: '_VALUE_KIND', type: KIND_TYPE, nullable: false },
] as const;

/** The key of a table's files: the primary key without the partition columns. */
export function trimmedKey({ primaryKeys, partitionKeys }: SchemaFile): string[] {
  return primaryKeys.filter((name) => !partitionKeys.includes(name));
}

/** The types of some of a schema's fields, all of which Tailrace must know. */
export function typesOf({ fields }: SchemaFile, names: readonly string[]): ColumnType[] {
  return names.map((name) => parseType(fields.find((field) => field.name === name)!.type)!);
}

/** Whether files that are written under one schema can be read under the id of the other. See `alignTimePrecision`. */
export function sameLayout(a: SchemaFile, b: SchemaFile): boolean {
  const layout = ({ fields, primaryKeys, partitionKeys }: SchemaFile): string =>
    JSON.stringify([
      fields.map(({ id, name, type }) => [id, name, describeType(type).replace(/^TIME\(\d\)/, 'TIME')]),
      primaryKeys,
      partitionKeys,
    ]);
  return layout(a) === layout(b);
}

/** Whether a table that has `file` needs no new one for `wanted`. */
export function standsFor(file: SchemaFile, wanted: SchemaFile): boolean {
  const comments = ({ comment, fields }: SchemaFile): string =>
    JSON.stringify([comment ?? '', ...fields.map(({ description }) => description ?? '')]);
  return sameLayout(file, wanted) && (!wanted.setsComments || comments(file) === comments(wanted));
}

/** Flink writes Long.MIN_VALUE and MAX_VALUE. Parsing rounds them out of Java's range, so this restores them. */
export function jsonFile(value: object): Buffer {
  const text = JSON.stringify(value, undefined, 2).replace(
    /^( {2}"\w+": )(-?)9223372036854776000\b/gm,
    (_, name: string, minus: string) => name + String(minus ? -(2n ** 63n) : 2n ** 63n - 1n),
  );
  return Buffer.from(text);
}

export function isSet({ options }: SchemaFile, flag: string): boolean {
  return options[flag]?.toLowerCase() === 'true';
}

/** A table's options, with the defaults that older versions of the schema file had. */
export function optionsOf({ version = 1, options }: SchemaFile): Map<string, string> {
  return new Map(
    Object.entries({
      ...(version < 2 && { bucket: '1' }),
      ...(version < 3 && { 'file.format': 'orc' }),
      ...options,
    }),
  );
}

import { sumOf } from '../../../base/collections.ts';

// The records of manifests, manifest lists and index manifests, as Java Paimon's Avro schemas define them.

/** An Avro schema. `value` is never set: it only tells the compiler what the schema decodes to. */
type Avro<Value> = (string | object) & { readonly value?: Value };
type ValueOf<Schema> = Schema extends Avro<infer Value> ? Value : never;
/** A field that can be null may be left out. */
type Fields<T> = Partial<T> & { [Name in keyof T as null extends T[Name] ? never : Name]: T[Name] };

const [INT, LONG] = ['int' as Avro<number>, 'long' as Avro<bigint>];
const [STRING, BYTES] = ['string' as Avro<string>, 'bytes' as Avro<Buffer>];
const MILLIS = { type: 'long', logicalType: 'timestamp-millis' } as Avro<bigint>;
const array = <T>(items: Avro<T>): Avro<readonly T[]> => ({ type: 'array', items }) as object;
const optional = <T>(type: Avro<T>): Avro<T | null> => ['null', type] as object;

function record<T>(name: string, types: { [Name in keyof T]: Avro<T[Name]> }): Avro<Readonly<Fields<T>>> {
  const fields = Object.entries(types).map(([field, type]) => ({
    name: field,
    type,
    ...(Array.isArray(type) && { default: null }),
  }));
  return { type: 'record', name, namespace: 'org.apache.paimon.avro.generated', fields } as object;
}

const STATS = { _MIN_VALUES: BYTES, _MAX_VALUES: BYTES, _NULL_COUNTS: optional(array(optional(LONG))) };

const MANIFEST_ENTRY = record('record', {
  _VERSION: INT,
  _KIND: INT,
  _PARTITION: BYTES,
  _BUCKET: INT,
  _TOTAL_BUCKETS: INT,
  _FILE: record('record__FILE', {
    _FILE_NAME: STRING,
    _FILE_SIZE: LONG,
    _ROW_COUNT: LONG,
    _MIN_KEY: BYTES,
    _MAX_KEY: BYTES,
    _KEY_STATS: record('record__FILE__KEY_STATS', STATS),
    _VALUE_STATS: record('record__FILE__VALUE_STATS', STATS),
    _MIN_SEQUENCE_NUMBER: LONG,
    _MAX_SEQUENCE_NUMBER: LONG,
    _SCHEMA_ID: LONG,
    _LEVEL: INT,
    _EXTRA_FILES: array(STRING),
    _CREATION_TIME: optional(MILLIS),
    _DELETE_ROW_COUNT: optional(LONG),
    _EMBEDDED_FILE_INDEX: optional(BYTES),
    _FILE_SOURCE: optional(INT),
    /** The columns that have statistics, if not all do. */
    _VALUE_STATS_COLS: optional(array(STRING)),
    _EXTERNAL_PATH: optional(STRING),
    _FIRST_ROW_ID: optional(LONG),
    _WRITE_COLS: optional(array(STRING)),
  }),
});

const MANIFEST_FILE = record('record', {
  _VERSION: INT,
  _FILE_NAME: STRING,
  _FILE_SIZE: LONG,
  _NUM_ADDED_FILES: LONG,
  _NUM_DELETED_FILES: LONG,
  _PARTITION_STATS: record('record__PARTITION_STATS', STATS),
  _SCHEMA_ID: LONG,
  _MIN_BUCKET: optional(INT),
  _MAX_BUCKET: optional(INT),
  _MIN_LEVEL: optional(INT),
  _MAX_LEVEL: optional(INT),
  _MIN_ROW_ID: optional(LONG),
  _MAX_ROW_ID: optional(LONG),
});

/** Where an index file has the deletion vector of a data file: that file's name, an offset and a length. */
const VECTOR_RANGE = record('record__DELETIONS_VECTORS_RANGES', {
  f0: STRING,
  f1: INT,
  f2: INT,
  _CARDINALITY: optional(LONG),
});

const INDEX_ENTRY = record('record', {
  _VERSION: INT,
  _KIND: INT,
  _PARTITION: BYTES,
  _BUCKET: INT,
  _INDEX_TYPE: STRING,
  _FILE_NAME: STRING,
  _FILE_SIZE: LONG,
  _ROW_COUNT: LONG,
  _DELETIONS_VECTORS_RANGES: optional(array(optional(VECTOR_RANGE))),
  _EXTERNAL_PATH: optional(STRING),
});

export const INDEX_MANIFEST_SCHEMA = JSON.stringify(INDEX_ENTRY);
export const MANIFEST_SCHEMA = JSON.stringify(MANIFEST_ENTRY);
export const MANIFEST_LIST_SCHEMA = JSON.stringify(MANIFEST_FILE);

export type ManifestEntry = ValueOf<typeof MANIFEST_ENTRY>;
/** An entry of a manifest list. */
export type ManifestFile = ValueOf<typeof MANIFEST_FILE>;
export type IndexEntry = ValueOf<typeof INDEX_ENTRY>;
export type VectorRange = ValueOf<typeof VECTOR_RANGE>;
export type DataFile = ManifestEntry['_FILE'];
export type Stats = DataFile['_KEY_STATS'];

export const RECORD_VERSION = 2;
/** The `_KIND` of an entry says what it does with its file. */
export const ADD = 0;
const REMOVE = 1;
/** A stored row without fields. */
export const NO_PARTITION = Buffer.alloc(12);

export const nameOf = ({ _FILE }: ManifestEntry): string => _FILE._FILE_NAME;

/** Identifies a file. The level is included, so that one commit can move a file from one level to another. */
export function identityOf({ _PARTITION, _BUCKET, _FILE }: ManifestEntry): string {
  return `${_PARTITION.toString('hex')}/${_BUCKET}/${_FILE._LEVEL}/${_FILE._FILE_NAME}`;
}

/** Adds entries to others, by identity. A removal cancels the addition before it. */
export function replay(net: Map<string, ManifestEntry>, entries: Iterable<ManifestEntry>): void {
  for (const entry of entries) {
    const identity = identityOf(entry);
    if (entry._KIND === ADD || !net.delete(identity)) net.set(identity, entry);
  }
}

export function removalOf(entry: ManifestEntry): ManifestEntry {
  return { ...entry, _KIND: REMOVE };
}

/** The records that entries add, less those that they remove. */
export function recordCount(entries: readonly ManifestEntry[]): number {
  return sumOf(entries, ({ _KIND, _FILE }) => (_KIND === ADD ? _FILE._ROW_COUNT : -_FILE._ROW_COUNT));
}

export function inSequenceOrder(entries: readonly ManifestEntry[]): ManifestEntry[] {
  return entries.toSorted((a, b) => Number(a._FILE._MIN_SEQUENCE_NUMBER - b._FILE._MIN_SEQUENCE_NUMBER));
}

// A table's metadata file, and the changes to it, with the names of Iceberg's specification and REST protocol.

/** Other engines choose ids that no number can hold. */
export type SnapshotId = number | bigint;
export type Properties = Readonly<Record<string, string>>;

export interface ListType {
  readonly type: 'list';
  readonly 'element-id': number;
  readonly element: unknown;
  readonly 'element-required': boolean;
}

export interface Field {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: string | ListType | { readonly type: 'struct' | 'map' };
  readonly doc?: string;
}

export interface Schema {
  readonly type: 'struct';
  readonly 'schema-id': number;
  readonly fields: readonly Field[];
  readonly 'identifier-field-ids'?: readonly number[];
}

export interface PartitionField {
  readonly name: string;
  readonly transform: string;
  readonly 'source-id': number;
}

export interface PartitionSpec {
  readonly 'spec-id': number;
  readonly fields: readonly (PartitionField & { readonly 'field-id': number })[];
}

export interface Snapshot {
  readonly 'snapshot-id': SnapshotId;
  readonly 'parent-snapshot-id'?: SnapshotId | null;
  readonly 'sequence-number': number;
  readonly 'timestamp-ms': number;
  readonly 'manifest-list': string;
  readonly 'schema-id'?: number;
  readonly summary: Properties;
}

export interface Ref {
  readonly type: 'branch' | 'tag';
  readonly 'snapshot-id': SnapshotId;
  readonly 'max-ref-age-ms'?: number | bigint;
}

/** Other engines write these. */
interface StatisticsFile {
  readonly 'snapshot-id': SnapshotId;
  readonly 'statistics-path': string;
}

/** It keeps the fields that are not named here. */
export interface Metadata {
  readonly 'format-version': number;
  readonly 'table-uuid': string;
  readonly location: string;
  readonly 'last-sequence-number': number;
  readonly 'last-updated-ms': number;
  readonly 'last-column-id': number;
  readonly 'current-schema-id': number;
  readonly schemas: readonly Schema[];
  readonly 'default-spec-id': number;
  readonly 'partition-specs': readonly PartitionSpec[];
  readonly 'last-partition-id': number;
  readonly 'default-sort-order-id': number;
  readonly 'sort-orders': readonly unknown[];
  readonly properties?: Properties;
  readonly 'current-snapshot-id'?: SnapshotId | null;
  readonly snapshots?: readonly Snapshot[];
  readonly refs?: Readonly<Record<string, Ref>>;
  readonly 'snapshot-log'?: readonly {
    readonly 'snapshot-id': SnapshotId;
    readonly 'timestamp-ms': number;
  }[];
  readonly statistics?: readonly StatisticsFile[];
  readonly 'partition-statistics'?: readonly StatisticsFile[];
  readonly 'metadata-log'?: readonly { readonly 'metadata-file': string; readonly 'timestamp-ms': number }[];
}

export type Update =
  | { readonly action: 'add-schema'; readonly schema: Schema; readonly 'last-column-id': number }
  | { readonly action: 'set-current-schema'; readonly 'schema-id': number }
  | { readonly action: 'add-spec'; readonly spec: PartitionSpec }
  | { readonly action: 'set-default-spec'; readonly 'spec-id': number }
  | { readonly action: 'add-snapshot'; readonly snapshot: Snapshot }
  | ({ readonly action: 'set-snapshot-ref'; readonly 'ref-name': string } & Ref)
  | { readonly action: 'remove-snapshot-ref'; readonly 'ref-name': string }
  | { readonly action: 'remove-snapshots'; readonly 'snapshot-ids': readonly SnapshotId[] }
  | { readonly action: 'set-properties'; readonly updates: Properties }
  | { readonly action: 'remove-properties'; readonly removals: readonly string[] };

export const FORMAT_VERSION = 2;
export const MAIN = 'main';
/** The ids of partition fields begin after this one. */
export const NO_PARTITION_ID = 999;

/** The properties that Tailrace keeps in a table and in the summaries of its snapshots. */
export const OWN = {
  /** Of these properties and their meaning. */
  version: 'tailrace.version',
  /** Marks a table that the catalog has only to give it a location: it is yet to be committed to, or was dropped. */
  isPlaceholder: 'tailrace.placeholder',
  createdAt: 'tailrace.created-at',
  /** Counts the changes that Tailrace has made to the columns. */
  schemaVersion: 'tailrace.schema-version',
  /** The ids of the key's fields. Iceberg's identifier fields have no order, and cannot be floating-point. */
  key: 'tailrace.primary-key',
  stateId: 'tailrace.state-id',
  checkpoint: 'tailrace.checkpoint',
  /** Those of the last few commits, the newest first. */
  tokens: 'tailrace.commit-tokens',
  /** That of the current snapshot after the last commit. */
  sequenceNumber: 'tailrace.sequence-number',
  /** The files with a snapshot's deleted keys, which go when it expires. */
  stagedFiles: 'tailrace.staged-files',
} as const;
export const OWN_VERSION = 1;

export function currentSchema(metadata: Metadata): Schema {
  return metadata.schemas.find((schema) => schema['schema-id'] === metadata['current-schema-id'])!;
}

export function specOf(metadata: Metadata, id = metadata['default-spec-id']): PartitionSpec {
  return metadata['partition-specs'].find((spec) => spec['spec-id'] === id)!;
}

export function snapshotOf(metadata: Metadata, id: SnapshotId | null | undefined): Snapshot | undefined {
  return metadata.snapshots?.findLast((snapshot) => snapshot['snapshot-id'] === id);
}

export function currentSnapshot(metadata: Metadata): Snapshot | undefined {
  return snapshotOf(metadata, metadata['current-snapshot-id']);
}

/** A snapshot and those before it, as far as they have not expired. */
export function* ancestry(metadata: Metadata, newest = currentSnapshot(metadata)): Generator<Snapshot> {
  const byId = new Map(metadata.snapshots?.map((snapshot) => [snapshot['snapshot-id'], snapshot]));
  for (let at = newest; at; at = byId.get(at['parent-snapshot-id'] ?? -1)) yield at;
}

export function withUpdate(metadata: Metadata, update: Update): Metadata {
  const { properties = {}, refs = {}, snapshots = [], 'snapshot-log': log = [] } = metadata;
  switch (update.action) {
    case 'add-schema': {
      const lastId = Math.max(metadata['last-column-id'], update['last-column-id']);
      return { ...metadata, schemas: [...metadata.schemas, update.schema], 'last-column-id': lastId };
    }
    case 'set-current-schema':
      return { ...metadata, 'current-schema-id': update['schema-id'] };
    case 'add-spec': {
      const { spec } = update;
      const lastId = Math.max(metadata['last-partition-id'], ...spec.fields.map((it) => it['field-id']));
      return {
        ...metadata,
        'partition-specs': [...metadata['partition-specs'], spec],
        'last-partition-id': lastId,
      };
    }
    case 'set-default-spec':
      return { ...metadata, 'default-spec-id': update['spec-id'] };
    case 'add-snapshot': {
      const { snapshot } = update;
      return {
        ...metadata,
        snapshots: [...snapshots, snapshot],
        'last-sequence-number': snapshot['sequence-number'],
      };
    }
    case 'set-snapshot-ref': {
      const { type, 'ref-name': name, 'snapshot-id': id, 'max-ref-age-ms': ageMs } = update;
      const ref = { type, 'snapshot-id': id, ...(ageMs !== undefined && { 'max-ref-age-ms': ageMs }) };
      const next = { ...metadata, refs: { ...refs, [name]: { ...refs[name], ...ref } } };
      if (name !== MAIN) return next;
      const entry = { 'snapshot-id': id, 'timestamp-ms': snapshotOf(metadata, id)!['timestamp-ms'] };
      return { ...next, 'current-snapshot-id': id, 'snapshot-log': [...log, entry] };
    }
    case 'remove-snapshot-ref': {
      const next = { ...metadata, refs: without(refs, [update['ref-name']]) };
      return update['ref-name'] === MAIN ? { ...next, 'current-snapshot-id': -1 } : next;
    }
    case 'remove-snapshots': {
      const removed = new Set(update['snapshot-ids']);
      // A log with a gap would answer a question about an earlier time with the wrong snapshot.
      const gap = log.findLastIndex((entry) => removed.has(entry['snapshot-id']));
      const isKept = (item: Pick<Snapshot, 'snapshot-id'>): boolean => !removed.has(item['snapshot-id']);
      return {
        ...metadata,
        snapshots: snapshots.filter(isKept),
        'snapshot-log': log.slice(gap + 1),
        statistics: metadata.statistics?.filter(isKept),
        'partition-statistics': metadata['partition-statistics']?.filter(isKept),
      };
    }
    case 'set-properties':
      return { ...metadata, properties: { ...properties, ...update.updates } };
    case 'remove-properties':
      return { ...metadata, properties: without(properties, update.removals) };
  }
}

function without<Value>(
  record: Readonly<Record<string, Value>>,
  keys: readonly string[],
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));
}

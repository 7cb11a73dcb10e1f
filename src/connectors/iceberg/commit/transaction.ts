import { randomInt, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { groupBy, sumOf } from '../../../base/collections.ts';
import { mergeStart } from '../../../lake/compaction-choice.ts';
import { deleteUnneeded, WARN_LATER } from '../../../storage/clean-up.ts';
import { isFloating } from '../../../table/types.ts';
import type { CatalogTable, Loaded } from '../catalog/catalog.ts';
import {
  ADDED,
  DATA,
  DELETED,
  encodeManifest,
  encodeManifestList,
  type Entry,
  EXISTING,
  type Manifest,
  type FileWithSpec,
} from '../format/manifests.ts';
import {
  currentSnapshot,
  MAIN,
  type Metadata,
  OWN,
  type Properties,
  type Schema,
  type Snapshot,
  snapshotOf,
  type Update,
  withUpdate,
} from '../format/metadata.ts';
import type { Contents, TableFolder } from '../format/table-folder.ts';
import { parseType } from '../format/types.ts';
import type { TableShape } from '../table-schema.ts';

/** Manifests of one kind are merged once there are this many, unless they are large. */
const [MERGE_AT_MANIFESTS, LARGE_MANIFEST_BYTES] = [8, 8 * 2 ** 20];
/** Our snapshot ids have fewer than 16 digits, so that any JSON parser keeps them. */
const SNAPSHOT_ID_LIMIT = 2 ** 48 - 1;

/** How a new snapshot differs from its parent. */
export interface Delta {
  /** The parent's files, as far as the snapshot is to know of them. */
  readonly before: Contents;
  readonly added: readonly FileWithSpec[];
  /** Paths. */
  readonly removed: ReadonlySet<string>;
  /** No manifest of the parent is kept, since one can have the bounds of a file that was removed. */
  readonly dropsHistory?: boolean;
  readonly summary: Properties & { readonly operation: 'append' | 'overwrite' | 'delete' | 'replace' };
}

export function schemaOf({ fields, key }: TableShape, id: number): Schema {
  const canIdentify = fields.every(
    (it) => !key.includes(it.id) || (it.required && !isFloating(parseType(it.type)!)),
  );
  return { type: 'struct', 'schema-id': id, fields, 'identifier-field-ids': canIdentify ? key : [] };
}

/** Changes to a table that readers see all at once, or never. */
export class Transaction {
  /** As it will be after the commit. */
  metadata: Metadata;
  readonly #updates: Update[] = [];
  readonly #stem = randomUUID();
  readonly #written: string[] = [];

  constructor(
    private readonly table: CatalogTable,
    readonly folder: TableFolder,
    private readonly base: Loaded,
  ) {
    this.metadata = base.metadata;
  }

  apply(update: Update): void {
    this.#updates.push(update);
    this.metadata = withUpdate(this.metadata, update);
  }

  setProperties(updates: Properties): void {
    this.apply({ action: 'set-properties', updates });
  }

  removeProperties(...names: string[]): void {
    const removals = names.filter((name) => this.metadata.properties?.[name] !== undefined);
    if (removals.length > 0) this.apply({ action: 'remove-properties', removals });
  }

  removeSnapshots(snapshots: readonly Snapshot[]): void {
    this.apply({ action: 'remove-snapshots', 'snapshot-ids': snapshots.map((it) => it['snapshot-id']) });
  }

  /** A catalog gives a schema or spec that it has already its old id, so this does the same. */
  #schemaIdOf(shape: TableShape): number {
    const { schemas } = this.metadata;
    const schema = schemaOf(shape, 1 + Math.max(-1, ...schemas.map((it) => it['schema-id'])));
    const known = schemas.find((other) =>
      isDeepStrictEqual(schemaFingerprint(other), schemaFingerprint(schema)),
    );
    const lastColumnId = Math.max(shape.lastColumnId, this.metadata['last-column-id']);
    if (!known) this.apply({ action: 'add-schema', schema, 'last-column-id': lastColumnId });
    return (known ?? schema)['schema-id'];
  }

  setShape(shape: TableShape): void {
    this.apply({ action: 'set-current-schema', 'schema-id': this.#schemaIdOf(shape) });
    const specId = this.specIdOf(shape);
    if (specId !== this.metadata['default-spec-id'])
      this.apply({ action: 'set-default-spec', 'spec-id': specId });
    const comment: Properties = shape.comment === undefined ? {} : { comment: shape.comment };
    this.setProperties({ [OWN.schemaVersion]: String(shape.id), [OWN.key]: shape.key.join(), ...comment });
    if (shape.comment === undefined) this.removeProperties('comment');
  }

  /** Adds the shape's partition spec, if the table lacks it. */
  specIdOf({ partition }: TableShape): number {
    const specs = this.metadata['partition-specs'];
    const textOf = (field: TableShape['partition'][number]): string =>
      `${field['source-id']} ${field.transform}`;
    const known = specs.find(({ fields }) => isDeepStrictEqual(fields.map(textOf), partition.map(textOf)));
    if (known) return known['spec-id'];
    let lastId = this.metadata['last-partition-id'];
    const earlier = specs.flatMap(({ fields }) => fields);
    const fields = partition.map((field) => {
      const same = earlier.find(
        (it) => it['source-id'] === field['source-id'] && it.transform === field.transform,
      );
      return same ?? { ...field, 'field-id': ++lastId };
    });
    const spec = { 'spec-id': 1 + Math.max(-1, ...specs.map((it) => it['spec-id'])), fields };
    this.apply({ action: 'add-spec', spec });
    return spec['spec-id'];
  }

  /** Names a file that is deleted again if the commit loses a race. `name` gets a part that is unique to this commit. */
  newKey(name: (stem: string, number: number) => string): string {
    this.#written.push(name(this.#stem, this.#written.length));
    return this.#written.at(-1)!;
  }

  /** Makes the next snapshot of the table. With `detachedShape` it has that shape and no parent, and the table does not move on to it. */
  async addSnapshot(delta: Delta, detachedShape?: TableShape): Promise<Snapshot> {
    const schemaId = detachedShape ? this.#schemaIdOf(detachedShape) : this.metadata['current-schema-id'];
    const { folder, metadata } = this;
    const parent = detachedShape ? undefined : currentSnapshot(metadata);
    const id = randomInt(1, SNAPSHOT_ID_LIMIT);
    // Some catalogs accept only the names that Java gives its metadata files.
    const key = this.newKey((stem) => `metadata/snap-${id}-1-${stem}.avro`);
    const head = {
      'snapshot-id': id,
      ...(parent && { 'parent-snapshot-id': parent['snapshot-id'] }),
      'sequence-number': metadata['last-sequence-number'] + 1,
      'timestamp-ms': Math.max(Date.now(), metadata['last-updated-ms'], parent?.['timestamp-ms'] ?? 0),
      'manifest-list': folder.pathOf(key),
      'schema-id': schemaId,
    };
    await folder.store.write(key, await encodeManifestList(await this.#manifestsOf(delta, head), head));
    const snapshot = { ...head, summary: { ...totalsOf(delta), ...delta.summary } };
    this.apply({ action: 'add-snapshot', snapshot });
    if (!detachedShape)
      this.apply({
        action: 'set-snapshot-ref',
        'ref-name': MAIN,
        type: 'branch',
        'snapshot-id': head['snapshot-id'],
      });
    return snapshot;
  }

  /** Adds a snapshot with the files of one that the table no longer has, and returns its id. */
  addCopyOf(original: Snapshot): number {
    const { metadata } = this;
    const id = randomInt(1, SNAPSHOT_ID_LIMIT);
    const snapshot = {
      ...original,
      'snapshot-id': id,
      'parent-snapshot-id': undefined,
      'sequence-number': metadata['last-sequence-number'] + 1,
      'timestamp-ms': Math.max(Date.now(), metadata['last-updated-ms']),
    };
    this.apply({ action: 'add-snapshot', snapshot });
    return id;
  }

  /** Resolves to false if another commit came first. */
  async commit(): Promise<boolean> {
    if (await this.table.commit(this.base, this.#updates)) return true;
    // A gateway may have sent the request twice, and given the answer to the second.
    const added = this.#updates.find((update) => update.action === 'add-snapshot')?.snapshot;
    const now = added && (await this.table.load());
    if (now && snapshotOf(now.metadata, added['snapshot-id'])) return true;
    await deleteUnneeded(this.folder.store, this.#written, WARN_LATER);
    return false;
  }

  /** Each kind of file gets at most one new manifest, with its changes and with those manifests that are merged. */
  async #manifestsOf(
    { before, added, removed, dropsHistory }: Delta,
    head: Omit<Snapshot, 'summary'>,
  ): Promise<Manifest[]> {
    const kindOf = ({ specId, data_file }: FileWithSpec): string => `${data_file.content} ${specId}`;
    const isRemoved = ({ data_file }: Entry): boolean => removed.has(data_file.file_path);
    const older = before.manifests.filter(({ entries }) => entries.length > 0);
    const rewritten = new Set(older.filter(({ entries }) => dropsHistory || entries.some(isRemoved)));
    for (const ofKind of groupBy(older, ({ entries }) => kindOf(entries[0]!)).values()) {
      const small = ofKind
        .filter(({ manifest }) => manifest.manifest_length < LARGE_MANIFEST_BYTES)
        .reverse();
      const start =
        small.length < MERGE_AT_MANIFESTS ? small.length : mergeStart(small.map((it) => it.entries.length));
      for (const merged of small.slice(start)) rewritten.add(merged);
    }
    const snapshot_id = BigInt(head['snapshot-id']);
    const entries: Entry[] = [
      ...added.map((file) => ({
        ...file,
        status: ADDED,
        snapshot_id,
        sequence_number: null,
        file_sequence_number: null,
      })),
      ...[...rewritten]
        .flatMap((it) => it.entries)
        .map((entry) =>
          isRemoved(entry) ? { ...entry, status: DELETED, snapshot_id } : { ...entry, status: EXISTING },
        ),
    ];
    const manifests: Manifest[] = [];
    for (const ofKind of groupBy(entries, kindOf).values()) {
      const key = this.newKey((stem, number) => `metadata/${stem}-m${number}.avro`);
      const { bytes, manifest } = await encodeManifest(ofKind, this.metadata, head);
      await this.folder.store.write(key, bytes);
      manifests.push({ ...manifest, manifest_path: this.folder.pathOf(key) });
    }
    return [...manifests, ...older.filter((it) => !rewritten.has(it)).map(({ manifest }) => manifest)];
  }
}

function schemaFingerprint({ fields, 'identifier-field-ids': key = [] }: Schema): unknown {
  return [
    key.toSorted(),
    fields.map(({ id, name, required, type, doc }) => [id, name, required, doc || '', parseType(type)]),
  ];
}

/** The metrics of a snapshot's summary. Engines plan by them, and some answer `count(*)` from them. */
function totalsOf({ before, added, removed }: Delta): Properties {
  const old = [...before.data, ...before.deletes];
  const gone = old.filter(({ data_file }) => removed.has(data_file.file_path));
  const live = [...old.filter(({ data_file }) => !removed.has(data_file.file_path)), ...added];
  const metricsOf = (files: readonly FileWithSpec[]): number[] => {
    const [data, deletes] = [true, false].map((isData) =>
      files.map(({ data_file }) => data_file).filter(({ content }) => (content === DATA) === isData),
    ) as [FileWithSpec['data_file'][], FileWithSpec['data_file'][]];
    const bytes = sumOf(files, ({ data_file }) => data_file.file_size_in_bytes);
    return [
      data.length,
      sumOf(data, (it) => it.record_count),
      deletes.length,
      sumOf(deletes, (it) => it.record_count),
      bytes,
    ];
  };
  const named = (files: readonly FileWithSpec[], ofData: string, ofOthers: string): [string, number][] => {
    const names = [
      `${ofData}-data-files`,
      `${ofData}-records`,
      ...['delete-files', 'position-deletes', 'files-size'].map((it) => `${ofOthers}-${it}`),
    ];
    return metricsOf(files).map((metric, index) => [names[index]!, metric]);
  };
  const changes = [...named(added, 'added', 'added'), ...named(gone, 'deleted', 'removed')].filter(
    ([, metric]) => metric > 0,
  );
  const metrics = [...changes, ...named(live, 'total', 'total'), ['total-equality-deletes', 0] as const];
  return Object.fromEntries(metrics.map(([name, metric]) => [name, String(metric)]));
}

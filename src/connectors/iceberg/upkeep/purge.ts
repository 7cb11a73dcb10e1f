import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import type { PurgeContext, Remnant, TableHistory, TablePurge } from '../../../lake/table-purge.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';
import type { Loaded } from '../catalog/catalog.ts';
import { Transaction } from '../commit/transaction.ts';
import { currentSnapshot, MAIN, type Metadata, type Properties } from '../format/metadata.ts';
import type { OpenTable } from '../open-table.ts';
import { settingsOf } from '../settings.ts';
import { tagsOf } from '../table-reader.ts';
import { expire, pathsUsedBy } from './expiry.ts';
import { compactTable } from './full-compaction.ts';
import { activeLeases, LEASE_FOLDER, PURGE_LEASE } from './leases.ts';
import { SWEPT } from './maintenance.ts';

/** These hold no values. */
const KEPT = new RegExp(`^(metadata/[^/]*\\.(json|text)|${LEASE_FOLDER}/.*)$`);

export class IcebergPurge implements TablePurge {
  readonly leaseKey = PURGE_LEASE;
  /** That of the snapshot which `rewrite` has committed. */
  #sequenceNumber = 0;

  /** `properties` are those that the user has given. */
  constructor(
    private readonly table: OpenTable,
    private readonly properties: Properties,
  ) {}

  get store(): ObjectStore {
    return this.table.store;
  }

  async history(): Promise<TableHistory> {
    const { metadata } = await this.#load();
    const times = (metadata.snapshots ?? [])
      .map((snapshot) => snapshot['timestamp-ms'])
      .sort((a, b) => a - b);
    return {
      snapshots: times.length,
      sinceMs: times[0],
      hasChangelog: false,
      tags: tagsOf(metadata).map(({ name }) => name),
      remnants: await this.#remnantsBefore(metadata, Infinity),
    };
  }

  async rewrite({ log, signal }: PurgeContext): Promise<void> {
    const { table } = this;
    const first = (await this.#load()).metadata;
    if (!currentSnapshot(first) || !this.#deletesFiles(first)) return;
    await compactTable(table, signal, log, true);
    this.#sequenceNumber = await retryOnConflict(table, async () => {
      const loaded = await this.#load();
      const { folder } = table.cacheFor(loaded.metadata);
      const before = await folder.contentsOf(currentSnapshot(loaded.metadata), loaded.metadata);
      const transaction = new Transaction(table.catalog, folder, loaded);
      const delta = { before, added: [], removed: new Set<string>(), dropsHistory: true };
      const snapshot = await transaction.addSnapshot({ ...delta, summary: { operation: 'replace' } });
      return (await transaction.commit()) ? snapshot['sequence-number'] : undefined;
    });
  }

  async expire(tags: readonly string[], { log }: PurgeContext): Promise<Remnant[]> {
    const { metadata } = await this.#load();
    if (this.#deletesFiles(metadata)) {
      const settings = { ...settingsOf(metadata.properties), snapshotMs: -Infinity, minSnapshots: 1 };
      await (
        await expire(this.table, metadata, settings, log, {
          tags,
          keptFrom: this.#sequenceNumber || Infinity,
        })
      )?.();
    }
    const after = (await this.#load()).metadata;
    const older = this.#deletesFiles(after)
      ? tagsOf(after).filter(({ snapshot }) => snapshot['sequence-number'] < this.#sequenceNumber)
      : [];
    return [
      ...(await this.#remnantsBefore(after, this.#sequenceNumber)),
      ...older.map(({ name }) => ({ kind: 'tag', name }) as const),
    ];
  }

  async unusedOf(objects: readonly ObjectInfo[]): Promise<(ObjectInfo & { isForeign: boolean })[]> {
    const { metadata } = await this.#load();
    if (!this.#deletesFiles(metadata)) return [];
    const { folder } = this.table.cacheFor(metadata);
    const statistics = [...(metadata.statistics ?? []), ...(metadata['partition-statistics'] ?? [])];
    const paths = [
      ...(await pathsUsedBy(folder, metadata.snapshots ?? [], metadata)),
      ...statistics.map((it) => it['statistics-path']),
    ];
    const used = new Set(paths.filter((path) => folder.has(path)).map((path) => folder.keyOf(path)));
    return objects
      .filter(({ key }) => !KEPT.test(key) && !used.has(key))
      .map((object) => ({ ...object, isForeign: !SWEPT.test(object.key) }));
  }

  async #load(): Promise<Loaded> {
    return (await this.table.catalog.load())!;
  }

  #deletesFiles(metadata: Metadata): boolean {
    return settingsOf(metadata.properties, this.properties).deletesFiles;
  }

  async #remnantsBefore(metadata: Metadata, sequenceNumber: number): Promise<Remnant[]> {
    if (!this.#deletesFiles(metadata)) return [{ kind: 'protected' }];
    const branches = Object.entries(metadata.refs ?? {}).filter(
      ([name, { type }]) => type === 'branch' && name !== MAIN,
    );
    const leases = (await activeLeases(this.store)).filter(({ keptFrom }) => keptFrom < sequenceNumber);
    return [
      ...branches.map(([name]) => ({ kind: 'branch', name }) as const),
      ...leases.map(
        ({ key, modifiedMs }) => ({ kind: 'reader', location: this.store.locate(key), modifiedMs }) as const,
      ),
    ];
  }
}

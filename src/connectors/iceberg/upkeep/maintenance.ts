import { mapConcurrently } from '../../../base/concurrency.ts';
import type { TableMaintenance } from '../../../lake/upkeep.ts';
import type { Step } from '../../../replication/contracts/staged.ts';
import { DamagedFile } from '../../../replication/contracts/table-sink.ts';
import type { SinkContext } from '../../../runtime/contracts/sink.ts';
import { cleanUp } from '../../../storage/clean-up.ts';
import { displayName, type TableName, type TableSchema } from '../../../table/schema.ts';
import { loadExisting } from '../catalog/catalog.ts';
import type { Properties } from '../format/metadata.ts';
import type { OpenTable } from '../open-table.ts';
import { settingsOf } from '../settings.ts';
import { Compactor } from './compactor.ts';
import { expire, pathsUsedBy } from './expiry.ts';

/** Each commit looks for its keys in every run. */
const STALL_ABOVE_RUNS = 32;

/** The kinds of file that Tailrace writes before a commit. Whatever else is in a table is left alone. */
export const SWEPT =
  /^(data\/((data|deletes|compacted|staged\/keys)-[^/]+\.parquet|resync\/rows-[^/]+)|metadata\/[^/]+\.avro)$/;

export class IcebergMaintenance implements TableMaintenance {
  readonly stallAboveRuns = STALL_ABOVE_RUNS;
  readonly #compactor: Compactor;

  constructor(
    private readonly table: OpenTable,
    private readonly propertiesFor: (source: TableSchema | undefined) => Properties,
    private readonly context: Pick<SinkContext, 'log' | 'workerPool'>,
  ) {
    this.#compactor = new Compactor(table, context.log, context.workerPool);
  }

  get name(): TableName {
    return this.table.name;
  }

  get mostRuns(): number {
    return this.#compactor.mostRuns;
  }

  commit<T>(steps: readonly Step[], publish: () => Promise<T>): Promise<T> {
    if (steps.some((step) => step.kind === 'write' && step.data.length > 0)) this.#compactor.mostRuns++;
    return this.#compactor.lock(publish);
  }

  async turn(source: TableSchema | undefined, signal: AbortSignal): Promise<'absent' | 'due' | 'idle'> {
    const { table } = this;
    const { log } = this.context;
    const loaded = await loadExisting(table.catalog);
    if (!loaded) return 'absent';
    const settings = settingsOf(loaded.metadata.properties, this.propertiesFor(source));
    if (settings.writeOnly) {
      this.#compactor.mostRuns = 0;
      return 'idle';
    }
    const deleteFiles = await this.#compactor.lock(() => expire(table, loaded.metadata, settings, log));
    await deleteFiles?.().catch((error: unknown) => {
      if (!(error instanceof DamagedFile)) throw error;
      log.warn(
        `${displayName(table.name)}: the files of expired snapshots stay for a day, because ${error.fault}.`,
      );
    });
    return (await this.#compactor.round(settings, signal)) ? 'due' : 'idle';
  }

  async sweep(beforeMs: number, isSpared: (key: string) => boolean): Promise<number> {
    const { table } = this;
    const { store } = table;
    await store.discardUnfinished(beforeMs, this.context.log);
    const old = (await store.objects()).filter(
      ({ key, modifiedMs }) => modifiedMs < beforeMs && SWEPT.test(key) && !isSpared(key),
    );
    const { metadata } = (old.length > 0 && (await loadExisting(table.catalog))) || {};
    if (!metadata || !settingsOf(metadata.properties).deletesFiles) return 0;
    const { folder } = table.cacheFor(metadata);
    const orphans = new Set(old.map(({ key }) => key));
    for (const path of await pathsUsedBy(folder, metadata.snapshots ?? [], metadata))
      if (folder.has(path)) orphans.delete(folder.keyOf(path));
    return (await cleanUp(
      mapConcurrently(orphans, (key) => store.delete(key)),
      this.context.log,
    ))
      ? orphans.size
      : 0;
  }
}

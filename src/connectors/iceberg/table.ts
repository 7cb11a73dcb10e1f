import { stateError, type TailraceError } from '../../base/errors.ts';
import type { Definition } from '../../replication/contracts/table-event.ts';
import type {
  FileWrite,
  SinkTable,
  TableOwner,
  TablePlan,
  TableSnapshot,
} from '../../replication/contracts/table-sink.ts';
import { evolve, type Followed } from '../../replication/evolution/evolution.ts';
import type { SchemaDecisions } from '../../replication/evolution/schema-policy.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { ChangeBatch } from '../../table/change-batch.ts';
import { ONLY_SHARD, ShardRuns, type TableLayout, UNSHARDED } from '../../table/runs/shards.ts';
import type { TableName, TableSchema } from '../../table/schema.ts';
import { newTarget, type TargetSchema } from '../../table/target-schema.ts';
import { type CatalogTable, loadExisting } from './catalog/catalog.ts';
import { findConflict, type Owner, sequenceNumberOf, tokensOf } from './commit/ownership.ts';
import { requireStaged, type WriteStep } from './commit/table-commit.ts';
import { schemaOf } from './commit/transaction.ts';
import { DataFiles, lastSequenceOf } from './files/data-files.ts';
import { DeletedRows } from './files/delete-files.ts';
import { planFiles, type StagedFile } from './files/flush.ts';
import { flushOn } from './files/tasks.ts';
import { currentSnapshot, type Metadata, type Properties } from './format/metadata.ts';
import { TableFolder } from './format/table-folder.ts';
import { isPromotion } from './format/types.ts';
import { labelOf } from './open-table.ts';
import { settingsOf } from './settings.ts';
import {
  nextShape,
  shapeFingerprint,
  shapeOf,
  type TableShape,
  targetOf,
  withStoredTypes,
} from './table-schema.ts';
import { takeLease } from './upkeep/leases.ts';

/** Its id is the snapshot's sequence number. */
interface CurrentSnapshot extends TableSnapshot {
  readonly metadata: Metadata;
}

/** What the user asks of a table. */
export interface TableOptions extends Pick<Owner, 'takeOver'> {
  readonly properties: Properties;
  /** Undefined if `partition.key` does not name the table. */
  readonly partitions: readonly string[] | undefined;
}

/**
 * An Iceberg table, as replication writes and reads it. A key is looked for in all partitions, so partitions are no part
 * of the key, and replication sees one shard.
 */
export class IcebergTable implements SinkTable<TableShape, StagedFile> {
  /** Some catalogs let a table have no other folders than `data` and `metadata`. */
  readonly resyncFolder = 'data/resync';
  #isReserved = false;

  constructor(
    private readonly name: TableName,
    private readonly catalog: CatalogTable,
    private readonly options: TableOptions,
    private readonly context: SinkContext | undefined,
  ) {}

  get store(): ObjectStore {
    return this.catalog.store;
  }

  async latestSchema(): Promise<TableShape | undefined> {
    const metadata = await this.#load();
    return metadata && shapeOf(metadata);
  }

  async latestSnapshot(): Promise<CurrentSnapshot | undefined> {
    const metadata = await this.#load();
    return metadata && currentSnapshot(metadata) && { id: sequenceNumberOf(metadata), metadata };
  }

  async createdAt(): Promise<number | undefined> {
    return (await this.latestSchema())?.timeMillis;
  }

  async filesOf({ metadata }: CurrentSnapshot): Promise<StagedFile[]> {
    const folder = new TableFolder(this.store, metadata.location);
    const { data } = await folder.contentsOf(currentSnapshot(metadata), metadata);
    return data.map(({ data_file: content }) => ({
      key: folder.keyOf(content.file_path),
      flush: 0,
      removesKeys: false,
      content,
    }));
  }

  async findConflict({
    stateId,
    receipt,
    pending,
  }: TableOwner<TableShape, StagedFile>): Promise<TailraceError | undefined> {
    const metadata = await this.#load();
    const label = labelOf(this.catalog);
    if (metadata && receipt?.needsResync)
      return stateError(`${label} lacks a commit that was given up. Run with --resync.`);
    const conflict = findConflict(label, metadata, {
      stateId,
      takeOver: this.options.takeOver,
      receipt,
      pending: pending.map(({ token }) => token),
    });
    if (conflict) return conflict;
    const published = metadata ? tokensOf(metadata) : [];
    for (const step of pending
      .filter(({ token }) => !published.includes(token))
      .flatMap(({ steps }) => steps))
      if (step.kind === 'write') await requireStaged(this.store, step);
    return undefined;
  }

  targetOf(shape: TableShape): TargetSchema {
    return targetOf(this.name, shape);
  }

  layoutOf(): TableLayout {
    return UNSHARDED;
  }

  plan(
    existing: TableShape | undefined,
    followed: Followed | undefined,
    given: Definition,
    decisions: SchemaDecisions,
  ): TablePlan<TableShape> {
    const source = withStoredTypes(given.table);
    const asked = this.options.partitions ?? source.traits?.partitionKeys;
    if (existing) {
      const evolved = evolve(
        this.targetOf(existing),
        followed,
        { ...given, table: source },
        decisions,
        isPromotion,
      );
      const schema = nextShape(existing, evolved.target, asked);
      // Engines fail on the files of a partition spec whose column is gone, so those are written again.
      const losesSource = existing.partition.some(
        (it) => !schema.fields.some(({ id }) => id === it['source-id']),
      );
      const rewritten = losesSource && !evolved.rebuilt && { rebuilt: true, converts: !given.copy };
      return {
        ...evolved,
        ...rewritten,
        source,
        schema,
        target: { ...evolved.target, highestFieldId: schema.lastColumnId },
      };
    }
    const withholder = decisions.policy.withheldBy('create.table');
    if (withholder) {
      throw decisions.refusal(
        `Iceberg has no such table, and ${withholder} withholds create.table`,
        'Create it there, or name it in tables.exclude.',
      );
    }
    // Iceberg counts its fields from 1.
    const columns = newTarget(source).columns.map((column) => ({ ...column, id: column.id + 1 }));
    const target = { ...source, columns, highestFieldId: columns.length };
    const schema = nextShape(undefined, target, asked);
    return { target, source, schema, rebuilt: false, unfilled: [], retired: new Map(), converts: false };
  }

  async writeFiles(
    batch: ChangeBatch,
    { schema: shape, firstSequence, newKey }: FileWrite<TableShape>,
  ): Promise<{ data: StagedFile }[]> {
    const files = planFiles(batch, shape).map((file) => ({
      ...file,
      key: file.removesKeys ? newKey('data/staged', 'keys', '.parquet') : newKey('data', 'data', '.parquet'),
    }));
    if (!this.#isReserved) await this.catalog.reserve(schemaOf(shape, 0));
    this.#isReserved = true;
    const flush = {
      shape,
      target: this.targetOf(shape),
      firstSequence,
      zstdLevel: settingsOf(this.options.properties).zstdLevel,
    };
    return (await flushOn(this.context?.workerPool, this.store, flush, batch.columns, files)).map((data) => ({
      data,
    }));
  }

  keyOf({ key }: StagedFile): string {
    return key;
  }

  lastSequenceOf({ content }: StagedFile): number {
    return lastSequenceOf(content) ?? 0;
  }

  async storedRuns(
    shape: TableShape,
    snapshot: CurrentSnapshot | undefined,
    staged: readonly WriteStep[],
  ): Promise<ShardRuns> {
    const [runs, target] = [new ShardRuns(), this.targetOf(shape)];
    if (snapshot) {
      const { metadata } = snapshot;
      const folder = new TableFolder(this.store, metadata.location);
      const contents = await folder.contentsOf(currentSnapshot(metadata), metadata);
      const deleted = await new DeletedRows().read(folder, contents);
      for (const { data_file: file } of contents.data)
        runs.add(ONLY_SHARD, new DataFiles(folder, target).runOf(file, deleted.get(file.file_path)));
    }
    // A staged file is published with all those before it, and stays for as long as the snapshots around that commit.
    const files = staged.flatMap(({ data }) => data);
    const isThere = await Promise.all(files.map(({ key }) => this.store.stat(key)));
    const folder = new TableFolder(this.store, this.store.locate());
    for (const { key, content, removesKeys } of files.slice(isThere.lastIndexOf(undefined) + 1)) {
      const file = { ...content, file_path: folder.pathOf(key) };
      runs.add(ONLY_SHARD, new DataFiles(folder, target).runOf(file, undefined, removesKeys));
    }
    return runs;
  }

  async schemaAfter(own: TableShape): Promise<TableShape | undefined> {
    const latest = await this.latestSchema();
    const isAltered =
      latest?.id === own.id &&
      (shapeFingerprint(latest) !== shapeFingerprint(own) || latest.lastColumnId > own.lastColumnId);
    return isAltered ? latest : undefined;
  }

  sourceAsStored(source: TableSchema): TableSchema {
    return withStoredTypes(source);
  }

  async pinSnapshots(): Promise<() => Promise<void>> {
    return takeLease(this.store, (await this.latestSnapshot())?.id ?? 0, this.context?.log);
  }

  async #load(): Promise<Metadata | undefined> {
    const { metadata } = (await loadExisting(this.catalog)) ?? {};
    if (metadata) this.catalog.requireWritable?.(metadata);
    return metadata;
  }
}

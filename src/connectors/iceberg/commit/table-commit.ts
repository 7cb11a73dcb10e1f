import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { stateError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/log.ts';
import { isStagedAfter } from '../../../lake/dropped-files.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { tagName, tagNotice } from '../../../lake/tags.ts';
import type * as staged from '../../../replication/contracts/staged.ts';
import { deleteUnneeded } from '../../../storage/clean-up.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { isPlaceholder, type Loaded, loadExisting, PLACEHOLDER } from '../catalog/catalog.ts';
import { pathsOf } from '../files/delete-files.ts';
import type { StagedFile } from '../files/flush.ts';
import { PositionsByFile } from '../../../lake/positions.ts';
import type { FileWithSpec } from '../format/manifests.ts';
import { currentSnapshot, type Metadata, OWN, type Properties, type Snapshot } from '../format/metadata.ts';
import { NO_CONTENTS } from '../format/table-folder.ts';
import type { OpenTable } from '../open-table.ts';
import { settingsOf, propertiesForNewTable } from '../settings.ts';
import { shapeFingerprint, shapeOf, type TableShape, targetOf } from '../table-schema.ts';
import { findConflict, type Owner, propertiesOfCommit, sequenceNumberOf, tokensOf } from './ownership.ts';
import { ReplacedRows } from './replaced-rows.ts';
import { schemaOf, Transaction } from './transaction.ts';

export type WriteStep = staged.WriteStep<TableShape, StagedFile>;
type TagStep = staged.TagStep<TableShape, StagedFile>;
type StagedTable = staged.StagedTable<TableShape, StagedFile>;
type TableReceipt = staged.TableReceipt<TableShape, StagedFile>;
type RowStep = WriteStep | staged.EmptyStep;

export interface Author extends Pick<Owner, 'stateId' | 'takeOver'> {
  readonly log: Logger;
  /** Those that the user has given for the table. */
  readonly properties: Properties;
}

/** Takes one table through the steps of one checkpoint. Apart from a drop, they are one commit. */
export class TableCommit {
  constructor(
    private readonly table: OpenTable,
    private readonly author: Author,
    private readonly mark: staged.CommitMark,
  ) {}

  /** Undefined if the table is gone afterwards. */
  async run(staged: StagedTable, before: TableReceipt | undefined): Promise<TableReceipt | undefined> {
    const { table } = this;
    const { memory, obsolete, adopts } = staged;
    let [receipt, { steps }] = [before, staged];
    // The writer discards what it has staged before a drop.
    if (steps[0]?.kind === 'drop') {
      await this.#drop(steps[0]);
      [receipt, steps] = [undefined, steps.slice(1)];
    }
    if (steps.length > 0 || adopts !== undefined)
      receipt = await retryOnConflict(table, () => this.#tryToPublish({ ...staged, steps }, receipt));
    await deleteUnneeded(table.store, obsolete, this.author.log);
    return memory && { lastCommit: undefined, ...receipt, memory };
  }

  async #tryToPublish(
    { steps, adopts }: StagedTable,
    receipt: TableReceipt | undefined,
  ): Promise<TableReceipt | undefined> {
    const { table, author, mark } = this;
    const loaded = await table.catalog.load();
    const existing = loaded && !isPlaceholder(loaded.metadata) ? loaded.metadata : undefined;
    if (existing && tokensOf(existing).includes(mark.token)) return this.#receiptAt(existing);
    const conflict = findConflict(table.label, existing, { ...author, receipt, adopts });
    if (conflict) throw conflict;
    const firstShape = steps.find((step) => step.kind === 'write')?.schema;
    if (!existing && !firstShape) return { lastCommit: undefined };
    const transaction = this.#begin(loaded ?? (await table.catalog.reserve(schemaOf(firstShape!, 0))));
    if (!existing) {
      transaction.removeProperties(OWN.isPlaceholder);
      transaction.setProperties({
        ...propertiesForNewTable(author.properties),
        [OWN.createdAt]: String(firstShape!.timeMillis),
      });
      transaction.setShape(firstShape!);
    }

    const notices: string[] = [];
    const unpublished: RowStep[] = [];
    for (const [index, step] of steps.entries()) {
      if (step.kind === 'tag') notices.push(await this.#tag(transaction, step, index, unpublished));
      else if (step.kind !== 'drop') unpublished.push(step);
    }
    await this.#publish(transaction, unpublished);
    transaction.setProperties(propertiesOfCommit(transaction.metadata, author.stateId, mark));
    if (!(await transaction.commit())) return undefined;
    for (const notice of notices) author.log.info(notice);
    return this.#receiptAt(transaction.metadata);
  }

  #receiptAt(metadata: Metadata): TableReceipt {
    return {
      lastCommit: this.mark,
      snapshot: sequenceNumberOf(metadata),
      schemaId: metadata['current-schema-id'],
    };
  }

  #begin(base: Loaded): Transaction {
    return new Transaction(this.table.catalog, this.table.cacheFor(base.metadata).folder, base);
  }

  /** A tag gets a snapshot of its own, since its age is that of its snapshot, and so are its columns. */
  async #tag(
    transaction: Transaction,
    step: TagStep,
    index: number,
    unpublished: RowStep[],
  ): Promise<string> {
    const { logged, cause } = step;
    let snapshot = await this.#publish(transaction, unpublished.splice(0), !logged);
    if (logged)
      snapshot = await this.#addSnapshot(
        transaction,
        [{ kind: 'empty', abandonsFiles: true }, logged],
        logged.schema,
      );
    const { tagMs } = settingsOf(transaction.metadata.properties, this.author.properties);
    const [name, lifeMs] = [tagName(step, this.mark, index), cause === 'mirror' ? Infinity : tagMs];
    // Without a limit of its own, a tag would get the table's.
    const limit = { 'max-ref-age-ms': Math.min(lifeMs, Number.MAX_SAFE_INTEGER) };
    transaction.apply({
      action: 'set-snapshot-ref',
      'ref-name': name,
      type: 'tag',
      'snapshot-id': snapshot!['snapshot-id'],
      ...limit,
    });
    return tagNotice(this.table.name, step, name, snapshot!['timestamp-ms'] + lifeMs);
  }

  /** Applies the steps' schemas, and then makes one snapshot if they change any row. */
  async #publish(
    transaction: Transaction,
    steps: readonly RowStep[],
    isForced = false,
  ): Promise<Snapshot | undefined> {
    for (const step of steps) if (step.kind === 'write') this.#follow(transaction, step.schema);
    const changesRows = steps.some((step) => step.kind === 'empty' || step.data.length > 0);
    return changesRows || isForced ? this.#addSnapshot(transaction, steps) : undefined;
  }

  /** A shape that is not new leaves the table as it is, with any columns that other engines have added. */
  #follow(transaction: Transaction, shape: TableShape): void {
    const current = shapeOf(transaction.metadata);
    if (shape.id <= current.id) return;
    if (shape.parent === shapeFingerprint(current)) return transaction.setShape(shape);
    throw stateError(
      `another engine has altered ${this.table.label} while the pipeline was altering it too. Run with --resync.`,
    );
  }

  async #addSnapshot(
    transaction: Transaction,
    steps: readonly RowStep[],
    detachedShape?: TableShape,
  ): Promise<Snapshot> {
    const { table } = this;
    const { metadata, folder } = transaction;
    const cache = table.cacheFor(metadata);
    const lastEmpty = steps.findLastIndex(({ kind }) => kind === 'empty');
    const isAbandoned = steps.some((step) => step.kind === 'empty' && step.abandonsFiles);
    const before = isAbandoned ? NO_CONTENTS : await folder.contentsOf(currentSnapshot(metadata), metadata);
    const kept = lastEmpty < 0 ? before.data : [];
    const removed = pathsOf(lastEmpty < 0 ? [] : [...before.data, ...before.deletes]);
    const writes = steps.slice(lastEmpty + 1) as WriteStep[];
    const isWriting = writes.some(({ data }) => data.length > 0);
    const deleted =
      isWriting && kept.length > 0
        ? await cache.deleted.advanceToCurrent(metadata, folder, before)
        : new PositionsByFile();
    ReplacedRows.retain(cache, pathsOf(kept));

    const replaced = new ReplacedRows(cache, deleted);
    const data: FileWithSpec[] = [];
    for (const write of writes.filter((step) => step.data.length > 0)) {
      await requireStaged(table.store, write);
      const [target, specId] = [targetOf(table.name, write.schema), transaction.specIdOf(write.schema)];
      for (const flush of groupBy(write.data, (file) => file.flush).values()) {
        const files = flush.map(({ key, content, removesKeys }) => ({
          removesKeys,
          file: { ...content, file_path: folder.pathOf(key) },
        }));
        await replaced.delete(files, [...kept, ...data], target);
        data.push(...files.filter((it) => !it.removesKeys).map(({ file }) => ({ specId, data_file: file })));
      }
    }
    const deletes = await replaced.write(transaction);
    const unpublishedFiles = steps.flatMap((step, index) =>
      step.kind === 'write' ? step.data.filter((file) => file.removesKeys || index < lastEmpty) : [],
    );
    const isAppend = deletes.length === 0 && (lastEmpty < 0 || detachedShape !== undefined);
    const summary = {
      operation: isAppend ? 'append' : data.length > 0 ? 'overwrite' : 'delete',
      [OWN.stateId]: this.author.stateId,
      [OWN.checkpoint]: String(this.mark.identifier),
      ...(unpublishedFiles.length > 0 && {
        [OWN.stagedFiles]: unpublishedFiles.map(({ key }) => key).join(),
      }),
    } as const;
    return transaction.addSnapshot({ before, added: [...data, ...deletes], removed, summary }, detachedShape);
  }

  /** One commit turns the table into an empty placeholder. Then its files go, but not those staged for the next table of its name. */
  async #drop(step: staged.DropStep): Promise<void> {
    const { table } = this;
    await retryOnConflict(table, async () => {
      const loaded = await loadExisting(table.catalog);
      if (!loaded || shapeOf(loaded.metadata).timeMillis !== step.createdAt) return true;
      const transaction = this.#begin(loaded);
      const { refs = {}, snapshots = [] } = loaded.metadata;
      for (const name of Object.keys(refs))
        transaction.apply({ action: 'remove-snapshot-ref', 'ref-name': name });
      transaction.removeSnapshots(snapshots);
      transaction.setProperties(PLACEHOLDER);
      return (await transaction.commit()) || undefined;
    });
    table.forget();
    const { metadata } = (await table.catalog.load()) ?? {};
    if (!metadata || !isPlaceholder(metadata) || !settingsOf(metadata.properties).deletesFiles) return;
    // A newer file may be that of a run which has taken over meanwhile.
    const unneeded = (await table.store.objects()).filter(
      ({ key, modifiedMs }) =>
        Math.floor(modifiedMs) <= metadata['last-updated-ms'] &&
        !/\.(json|text)$/.test(key) &&
        !isStagedAfter(step, key),
    );
    await deleteUnneeded(
      table.store,
      unneeded.map(({ key }) => key),
      this.author.log,
    );
  }
}

export async function requireStaged(store: ObjectStore, { data }: WriteStep): Promise<void> {
  await mapConcurrently(data, async ({ key }) => {
    if (await store.stat(key)) return;
    throw stateError(
      `the checkpoint names the staged file ${store.locate(key)}, and it is missing: the table ` +
        'was deleted, or the file was swept away as an orphan. Put it back, or run with --resync.',
    );
  });
}

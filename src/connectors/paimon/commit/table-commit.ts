import { mapConcurrently } from '../../../base/concurrency.ts';
import { stateError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/log.ts';
import { isStagedAfter } from '../../../lake/dropped-files.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { tagName, tagNotice } from '../../../lake/tags.ts';
import type { CommitMark, DropStep, EmptyStep } from '../../../replication/contracts/staged.ts';
import { cleanUp, deleteUnneeded } from '../../../storage/clean-up.ts';
import type { Author } from '../destination.ts';
import { consumerKey, writeConsumer } from '../format/consumers.ts';
import { optionsOf, type SchemaFile, type Snapshot, TOKEN_PROPERTY } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { schemaKey, type TableFolder } from '../format/table-folder.ts';
import { createTag, findTag, FIRST_DETACHED_ID } from '../format/tags.ts';
import { BUCKET } from '../options.ts';
import { settingsOf } from '../table-settings.ts';
import { createSchemas, planSchemas, withBoundSchema } from './bind-schema.ts';
import { FileCommit, type IndexWriters } from './file-commit.ts';
import { History, markOfStep } from './history.ts';
import type { StagedTable, TableReceipt, TagStep, WriteStep } from './messages.ts';
import { commitAfter, type Delta, ManifestWriter, writeHints } from './next-snapshot.ts';

const UNTOUCHED: TableReceipt = { lastCommit: undefined, snapshot: 0 };

/** Steps that readers see at once, in at most one snapshot. No data file comes before a step that empties. */
type Joined = readonly (WriteStep | EmptyStep)[];

/** Takes one table through the steps of one checkpoint. */
export class TableCommit {
  private readonly folder: TableFolder;
  #receipt: TableReceipt;
  #mustExist: boolean;
  /** The newest one that was seen. */
  #schema: SchemaFile | undefined;

  /** The caller holds the compactor's lock. */
  constructor(
    private readonly indexWriters: IndexWriters,
    private readonly author: Author,
    private readonly commit: CommitMark,
    receipt: TableReceipt | undefined,
  ) {
    this.folder = indexWriters.compactor.folder;
    this.#receipt = receipt ?? UNTOUCHED;
    this.#mustExist = receipt !== undefined;
  }

  /** Undefined if the table is gone afterwards. */
  async run({ adopts, steps, memory, obsolete }: StagedTable): Promise<TableReceipt | undefined> {
    if (adopts !== undefined) await this.#adopt(adopts);
    const joined: (WriteStep | EmptyStep)[] = [];
    for (const [index, step] of steps.entries()) {
      if (step.kind === 'tag') await this.#tag(step, index);
      else if (step.kind === 'drop') {
        await dropTable(this.folder, step, this.author.log);
        [this.#receipt, this.#mustExist, this.#schema] = [UNTOUCHED, false, undefined];
      } else {
        joined.push(step);
        if (!step.joinsNext) await this.#publish(joined.splice(0), markOfStep(this.commit, index));
      }
    }
    if (joined.length > 0) throw new Error('A commit ends with a step that joins the next');
    await deleteUnneeded(this.folder.store, obsolete, this.author.log);
    return memory && { ...this.#receipt, memory };
  }

  async #adopt(id: number): Promise<void> {
    [this.#receipt, this.#mustExist] = [{ lastCommit: undefined, adopted: id, snapshot: id }, false];
    // The pin of the state that wrote the table until now would hold expiry back for ever.
    let snapshot = await this.folder.snapshot(id);
    while (snapshot && !snapshot.properties?.[TOKEN_PROPERTY])
      snapshot = await this.folder.snapshot(snapshot.id - 1);
    if (snapshot && snapshot.commitUser !== this.author.commitUser)
      await deleteUnneeded(this.folder.store, [consumerKey(snapshot.commitUser)], this.author.log);
  }

  /** Makes a step's tag only once: its name is the same in every replay, and the destructive step comes after it. */
  async #tag(step: TagStep, index: number): Promise<void> {
    const { cause, atMs, logged } = step;
    const { folder, author, commit } = this;
    await this.#lookUp();
    const history = await History.read(folder, author, this.#receipt.adopted);
    if (history.isPast(markOfStep(commit, index))) return;
    const name = tagName(step, commit, index);
    if (!(await findTag(folder, name))) {
      const wanted = logged ? [logged.schema] : [];
      const { bound, newest } = await planSchemas(folder, wanted, undefined, true, author);
      history.requireEndsWith(this.#receipt.lastCommit);
      const settings = settingsOf(folder, author.properties, newest);
      const { retention, manifests } = settings;
      // A change of columns needs no snapshot, so the newest schema can be later than the snapshot's own.
      let snapshot = history.latest && { ...history.latest, schemaId: newest.id };
      if (logged) {
        const write = withBoundSchema(logged, bound[0]!);
        const { data } = await new FileCommit(this.indexWriters, write.schema, [write], {
          ...settings,
          changelogProducer: 'none',
        }).asWholeTable();
        const delta = { schema: write.schema, data, changelog: [], about: this.#about('APPEND') };
        const detached = await new ManifestWriter(folder, manifests).snapshotAfter(undefined, delta);
        snapshot = { ...detached, id: FIRST_DETACHED_ID + atMs * 1000 + (index % 1000) };
      }
      if (!snapshot) return;
      await createTag(folder, name, snapshot, cause === 'mirror' ? undefined : retention.tagMs);
    }
    const { expiresMs = 0 } = (await findTag(folder, name)) ?? {};
    author.log.info(tagNotice(folder.name, step, name, expiresMs));
  }

  #about(commitKind: Snapshot['commitKind']): Delta['about'] {
    return { commitUser: this.author.commitUser, commitIdentifier: this.commit.identifier, commitKind };
  }

  /** It can lose a race to a compaction job, or to an older run that is publishing this very commit. */
  async #publish(steps: Joined, mark: CommitMark): Promise<void> {
    this.#receipt = await retryOnConflict(this.folder, () => this.#tryToPublish(steps, mark));
    if (!steps.some((step) => step.kind === 'write' && step.data.length > 0) || !(await this.#lookUp()))
      return;
    // Other engines see the new rows only from the snapshot of the lookup on.
    const next = await this.folder.snapshot(this.#receipt.snapshot! + 1);
    if (next?.commitKind === 'COMPACT') this.#receipt = { ...this.#receipt, snapshot: next.id };
  }

  /** Resolves to whether the table is one that has lookup compactions. */
  async #lookUp(): Promise<boolean> {
    const { folder } = this;
    const schema = (this.#schema ??= await folder.latestSchema());
    const settings = schema && settingsOf(folder, this.author.properties, schema);
    if (!settings?.needsLookup || settings.writeOnly) return false;
    await this.indexWriters.compactor.lookUp(settings);
    return true;
  }

  async #tryToPublish(steps: Joined, mark: CommitMark): Promise<TableReceipt | undefined> {
    const { folder, author } = this;
    const receipt = this.#receipt;
    const wanted = steps.flatMap((step) => (step.kind === 'write' && step.schema) || []);
    const plan = await planSchemas(folder, wanted, receipt.schemaId, this.#mustExist, author);
    this.#schema = plan.newest;
    const schemaId = plan.bound.at(-1)?.id ?? receipt.schemaId;
    if (steps.every((step) => step.kind === 'write' && step.data.length === 0))
      return (await createSchemas(folder, plan)) ? { ...receipt, schemaId } : undefined;

    const history = await History.read(folder, author, receipt.adopted);
    const { latest, own } = history;
    const found = await history.find(mark);
    if (found) {
      await pinAndHint(folder, latest!, own!);
      return { lastCommit: mark, schemaId, snapshot: found === 'expired' ? own!.id : found.id };
    }
    history.requireEndsWith(receipt.lastCommit);
    const writes = steps
      .filter((step) => step.kind === 'write')
      .map((step, index) => withBoundSchema(step, plan.bound[index]!));
    for (const write of writes) await requireStaged(folder, plan.newest, write);
    const settings = settingsOf(folder, author.properties, plan.newest);
    const files = new FileCommit(this.indexWriters, plan.newest, writes, settings);
    const empties = steps.filter((step) => step.kind === 'empty');
    const abandonsFiles = empties.some((step) => step.abandonsFiles);
    const delta = {
      ...(await (empties.length > 0
        ? files.replacing(latest, abandonsFiles, author.log)
        : files.addedTo(latest))),
      about: {
        ...this.#about(empties.length > 0 ? 'OVERWRITE' : 'APPEND'),
        properties: { [TOKEN_PROPERTY]: mark.token },
      },
    };
    // A crash can come between a commit and its pin, so the first one is pinned ahead.
    if (!own) await writeConsumer(folder, author.commitUser, (latest?.id ?? 0) + 1);
    // Other engines read with the newest schema, so nothing may come between that and its snapshot.
    const published = await commitAfter(folder, latest, delta, settings.manifests, author.log, ({ id }) =>
      createSchemas(folder, plan, id),
    );
    if (!published) return void (await deleteUnneeded(folder.store, files.written, author.log));
    await pinAndHint(folder, published, published);
    // A pin under an earlier prefix would hold expiry back for ever.
    if (own && own.commitUser !== author.commitUser)
      await deleteUnneeded(folder.store, [consumerKey(own.commitUser)], author.log);
    return { lastCommit: mark, schemaId, snapshot: published.id };
  }
}

export async function requireStaged(folder: TableFolder, newest: SchemaFile, step: WriteStep): Promise<void> {
  const [staged, now] = [step.data[0]?._TOTAL_BUCKETS, optionsOf(newest).get(BUCKET) ?? '-1'];
  if (staged !== undefined && staged !== Number(now)) {
    throw stateError(
      `the option ${BUCKET} of ${folder.label} has changed from ${staged} to ${now}, ` +
        `so the staged rows lie in the wrong buckets. Set it back to ${staged}.`,
    );
  }
  const partitioning = new Partitioning(step.schema);
  const keys = [...step.data, ...step.changelog].map((entry) => partitioning.keyOf(entry));
  await mapConcurrently(keys, async (key) => {
    if (await folder.store.stat(key)) return;
    throw stateError(
      `the checkpoint names the staged file ${folder.store.locate(key)}, and it is missing: the table ` +
        'was deleted, or the file was swept away as an orphan. Put it back, or run with --resync.',
    );
  });
}

/** Writes the hints, and keeps every engine from expiring the snapshot by which we know our last commit. */
async function pinAndHint(folder: TableFolder, latest: Snapshot, own: Snapshot): Promise<void> {
  await writeConsumer(folder, own.commitUser, own.id);
  await writeHints(folder, latest);
}

/**
 * Deletes a table, but not what is staged for the next one of its name. The first schema is deleted last, so it shows
 * whether anything is left to do. It is read after the listing, which therefore holds no file of a later table.
 */
async function dropTable(folder: TableFolder, step: DropStep, log: Logger): Promise<void> {
  const { createdAt } = step;
  const { store } = folder;
  const keys = (await store.objects()).map(({ key }) => key);
  if (createdAt !== undefined && (await folder.createdAt()) === createdAt) {
    // Snapshots go first, so that a reader finds an empty table and not a damaged one. Schemas go last and newest
    // first, so that their ids get no gaps.
    const rank = (key: string): number =>
      key.startsWith('snapshot/') ? 0 : key.startsWith('schema/') ? 2 : 1;
    const numberOf = (key: string): number => Number(/^schema\/schema-(\d+)$/.exec(key)?.[1] ?? 0);
    const unneeded = keys.filter((key) => !isStagedAfter(step, key) && key !== schemaKey(0));
    for (const key of unneeded.sort((a, b) => rank(a) - rank(b) || numberOf(b) - numberOf(a)))
      await store.delete(key);
    await store.delete(schemaKey(0));
  }
  await cleanUp(store.prune(), log);
}

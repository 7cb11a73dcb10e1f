import { mapConcurrently } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import { consumerKey, writeConsumer } from '../format/consumers.ts';
import { removalOf } from '../format/manifests.ts';
import { optionsOf, type SchemaFile, type Snapshot, TOKEN_PROPERTY } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { BUCKET } from '../options.ts';
import { settingsOf } from '../table-settings.ts';
import type { Author } from './author.ts';
import { type BoundWrite, createSchemas, planSchemas, type SchemaPlan, underFile } from './bind-schema.ts';
import { dropTable } from './drop-table.ts';
import { History, markOfStep } from './history.ts';
import { type CommitMark, type EmptyStep } from '../../../replication/contracts/staged.ts';
import type { StagedTable, TableReceipt, WriteStep } from './messages.ts';
import { commitAfter, type Delta, untilWon, writeHints } from './next-snapshot.ts';
import { commitTag } from './tag-commit.ts';
import { Partitioning } from '../format/partitions.ts';

const UNTOUCHED: TableReceipt = { lastCommit: undefined, snapshot: 0 };

/** Steps that readers see at once, in at most one snapshot. No data file comes before a step that empties. */
type Joined = readonly (WriteStep | EmptyStep)[];

/** Takes one table through the steps of one checkpoint. */
export class TableCommit {
  #receipt: TableReceipt;
  #mustExist: boolean;

  constructor(
    private readonly folder: TableFolder,
    private readonly author: Author,
    private readonly commit: CommitMark,
    receipt: TableReceipt | undefined,
  ) {
    this.#receipt = receipt ?? UNTOUCHED;
    this.#mustExist = receipt !== undefined;
  }

  /** Undefined if the table is gone afterwards. */
  async run({ adopts, steps, memory, obsolete }: StagedTable): Promise<TableReceipt | undefined> {
    if (adopts !== undefined) await this.#adopt(adopts);
    const joined: (WriteStep | EmptyStep)[] = [];
    for (const [index, step] of steps.entries()) {
      if (step.kind === 'tag')
        await commitTag(this.folder, this.author, this.#receipt, step, { commit: this.commit, step: index });
      else if (step.kind === 'drop') {
        await dropTable(this.folder, step);
        [this.#receipt, this.#mustExist] = [UNTOUCHED, false];
      } else {
        joined.push(step);
        if (!step.joinsNext) await this.#publish(joined.splice(0), markOfStep(this.commit, index));
      }
    }
    if (joined.length > 0) throw new Error('A commit ends with a step that joins the next');
    for (const key of obsolete) await this.folder.store.delete(key);
    return memory && { ...this.#receipt, memory };
  }

  async #adopt(id: number): Promise<void> {
    [this.#receipt, this.#mustExist] = [{ lastCommit: undefined, adopted: id, snapshot: id }, false];
    // The pin of the state that wrote the table until now would hold expiry back for ever.
    let snapshot = await this.folder.snapshot(id);
    while (snapshot && !snapshot.properties?.[TOKEN_PROPERTY])
      snapshot = await this.folder.snapshot(snapshot.id - 1);
    if (snapshot && snapshot.commitUser !== this.author.commitUser)
      await this.folder.store.delete(consumerKey(snapshot.commitUser));
  }

  /** The race is with a compaction job, or with an older run that is publishing this very commit. */
  async #publish(steps: Joined, mark: CommitMark): Promise<void> {
    this.#receipt = await untilWon(this.folder, () => this.#tryToPublish(steps, mark));
  }

  async #tryToPublish(steps: Joined, mark: CommitMark): Promise<TableReceipt | undefined> {
    const { folder, author } = this;
    const receipt = this.#receipt;
    const wanted = steps.flatMap((step) => (step.kind === 'write' && step.schema) || []);
    const plan = await planSchemas(folder, wanted, receipt.schemaId, this.#mustExist, author);
    const schemaId = plan.bound.at(-1)?.id ?? receipt.schemaId;
    if (steps.every((step) => step.kind === 'write' && step.data.length === 0))
      return (await createSchemas(folder, plan)) ? { ...receipt, schemaId } : undefined;

    const history = await History.read(folder, author, receipt.adopted);
    const { latest, own } = history;
    const found = await history.find(mark);
    if (found) {
      await leaveMarks(folder, latest!, own!);
      return { lastCommit: mark, schemaId, snapshot: found === 'expired' ? own!.id : found.id };
    }
    history.requireEndsWith(receipt.lastCommit);
    const delta = await this.#deltaOf(steps, plan, mark, latest);
    // A crash can come between a commit and its pin, so the first one is pinned ahead.
    if (!own) await writeConsumer(folder, author.commitUser, (latest?.id ?? 0) + 1);
    const { manifests } = settingsOf(folder, author.properties, plan.newest);
    // Other engines read with the newest schema, so nothing may come between that and its snapshot.
    const published = await commitAfter(folder, latest, delta, manifests, ({ id }) =>
      createSchemas(folder, plan, id),
    );
    if (!published) return undefined;
    await leaveMarks(folder, published, published);
    // A pin under an earlier prefix would hold expiry back for ever.
    if (own && own.commitUser !== author.commitUser) await folder.store.delete(consumerKey(own.commitUser));
    return { lastCommit: mark, schemaId, snapshot: published.id };
  }

  async #deltaOf(
    steps: Joined,
    { bound, newest }: SchemaPlan,
    { identifier, token }: CommitMark,
    latest: Snapshot | undefined,
  ): Promise<Delta> {
    const { folder } = this;
    const writes = steps
      .filter((step) => step.kind === 'write')
      .map((step, index) => underFile(step, bound[index]!));
    for (const write of writes) await requireStaged(folder, newest, write);
    const empties = steps.filter((step) => step.kind === 'empty');
    const abandonsFiles = empties.some((step) => step.abandonsFiles);
    const removed = latest && empties.length > 0 && !abandonsFiles ? await folder.liveFiles(latest) : [];
    return {
      schema: newest,
      data: [...removed.map(removalOf), ...writes.flatMap(({ data }) => data)],
      changelog: writes.map(({ schema, changelog }) => ({ schema, entries: changelog })),
      abandonsFiles,
      about: {
        commitUser: this.author.commitUser,
        commitIdentifier: identifier,
        commitKind: empties.length > 0 ? 'OVERWRITE' : 'APPEND',
        properties: { [TOKEN_PROPERTY]: token },
      },
    };
  }
}

export async function requireStaged(
  folder: TableFolder,
  newest: SchemaFile,
  step: BoundWrite,
): Promise<void> {
  const [staged, now] = [step.data[0]?._TOTAL_BUCKETS, optionsOf(newest).get(BUCKET) ?? '-1'];
  if (staged !== undefined && staged !== Number(now)) {
    throw new TailraceError(
      'state',
      `the option ${BUCKET} of ${folder.label} has changed from ${staged} to ${now}, ` +
        `so the staged rows lie in the wrong buckets. Set it back to ${staged}.`,
    );
  }
  const partitioning = new Partitioning(step.schema);
  const keys = [...step.data, ...step.changelog].map((entry) => partitioning.keyOf(entry));
  await mapConcurrently(keys, async (key) => {
    if (await folder.store.stat(key)) return;
    throw new TailraceError(
      'state',
      `the checkpoint names the staged file ${folder.store.locate(key)}, and it is missing: the table ` +
        'was deleted, or the file was swept away as an orphan. Put it back, or run with --resync.',
    );
  });
}

/** Writes the hints, and keeps every engine from expiring the snapshot by which we know our last commit. */
async function leaveMarks(folder: TableFolder, latest: Snapshot, own: Snapshot): Promise<void> {
  await writeConsumer(folder, own.commitUser, own.id);
  await writeHints(folder, latest);
}

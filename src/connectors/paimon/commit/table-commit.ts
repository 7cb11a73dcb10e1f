import { mapConcurrently } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import { consumerKey, writeConsumer } from '../format/consumers.ts';
import { type ManifestEntry, removalOf } from '../format/manifests.ts';
import { optionsOf, type SchemaFile, type Snapshot, TOKEN_PROPERTY } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { BUCKET, type TableProperties } from '../options.ts';
import { settingsOf } from '../table-settings.ts';
import { bindSchema } from './bind-schema.ts';
import { dropTable } from './drop-table.ts';
import { History, markOfStep, type Owner, tableGone } from './history.ts';
import type { CommitMark, StagedTable, TableReceipt, WriteStep } from './messages.ts';
import { commitAfter, type Delta, untilWon, writeHints } from './next-snapshot.ts';

const UNTOUCHED: TableReceipt = { lastCommit: undefined, snapshot: 0 };

export interface Author extends Owner {
  readonly commitUser: string;
  readonly properties: TableProperties;
}

/** The files that a snapshot adds, or that it removes them all. */
type Content = Pick<WriteStep, 'data' | 'changelog'> | 'nothing';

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
    for (const [index, step] of steps.entries()) {
      const mark = markOfStep(this.commit, index);
      if (step.kind === 'write') await this.#write(step, mark);
      else if (step.kind === 'empty') await this.#publish('nothing', mark);
      else {
        await dropTable(this.folder, step);
        [this.#receipt, this.#mustExist] = [UNTOUCHED, false];
      }
    }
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

  async #write({ schema, data, changelog }: WriteStep, mark: CommitMark): Promise<void> {
    const schemaId =
      schema && (await bindSchema(this.folder, schema, this.#receipt.schemaId, this.#mustExist, this.author));
    this.#receipt = { ...this.#receipt, schemaId };
    const bound = (entry: ManifestEntry): ManifestEntry =>
      schemaId === undefined ? entry : { ...entry, _FILE: { ...entry._FILE, _SCHEMA_ID: BigInt(schemaId) } };
    if (data.length > 0)
      await this.#publish({ data: data.map(bound), changelog: changelog.map(bound) }, mark);
  }

  /** The race is with a compaction job, or with an older run that is publishing this very commit. */
  async #publish(content: Content, mark: CommitMark): Promise<void> {
    const snapshot = await untilWon(this.folder, () => this.#tryToPublish(content, mark));
    this.#receipt = { lastCommit: mark, schemaId: this.#receipt.schemaId, snapshot };
  }

  /** Returns the id of the newest snapshot that is known to have the content. */
  async #tryToPublish(content: Content, mark: CommitMark): Promise<number | undefined> {
    const { folder, author } = this;
    const schema = await folder.latestSchema();
    if (!schema) throw tableGone(folder, author);
    const history = await History.read(folder, author, this.#receipt.adopted);
    const { latest, own } = history;
    const found = await history.find(mark);
    if (found) {
      await leaveMarks(folder, latest!, own!);
      return found === 'expired' ? own!.id : found.id;
    }
    history.requireEndsWith(this.#receipt.lastCommit);
    if (content !== 'nothing') await requireStaged(folder, schema, content);
    // A crash can come between a commit and its pin, so the first one is pinned ahead.
    if (!own) await writeConsumer(folder, author.commitUser, (latest?.id ?? 0) + 1);
    const delta = await this.#deltaOf(content, mark, latest, schema);
    const published = await commitAfter(
      folder,
      latest,
      delta,
      settingsOf(folder, author.properties, schema).manifests,
    );
    if (!published) return undefined;
    await leaveMarks(folder, published, published);
    // A pin under an earlier prefix would hold expiry back for ever.
    if (own && own.commitUser !== author.commitUser) await folder.store.delete(consumerKey(own.commitUser));
    return published.id;
  }

  async #deltaOf(
    content: Content,
    { identifier, token }: CommitMark,
    latest: Snapshot | undefined,
    schema: SchemaFile,
  ): Promise<Delta> {
    const about = {
      commitUser: this.author.commitUser,
      commitIdentifier: identifier,
      properties: { [TOKEN_PROPERTY]: token },
    };
    if (content !== 'nothing') return { schema, ...content, about: { ...about, commitKind: 'APPEND' } };
    const data = (latest ? await this.folder.liveFiles(latest) : []).map(removalOf);
    return { schema, data, changelog: [], about: { ...about, commitKind: 'OVERWRITE' } };
  }
}

export async function requireStaged(
  folder: TableFolder,
  schema: SchemaFile,
  { data, changelog }: Exclude<Content, 'nothing'>,
): Promise<void> {
  const [staged, now] = [data[0]!._TOTAL_BUCKETS, optionsOf(schema).get(BUCKET) ?? '-1'];
  if (staged !== Number(now)) {
    throw new TailraceError(
      'state',
      `the option ${BUCKET} of ${folder.label} has changed from ${staged} to ${now}, ` +
        `so the staged rows lie in the wrong buckets. Set it back to ${staged}.`,
    );
  }
  const partitioning = new Partitioning(schema);
  await mapConcurrently(
    [...data, ...changelog].map((entry) => partitioning.keyOf(entry)),
    async (key) => {
      if (await folder.store.stat(key)) return;
      throw new TailraceError(
        'state',
        `the checkpoint names the staged file ${folder.store.locate(key)}, and it is missing: the table ` +
          'was deleted, or the file was swept away as an orphan. Put it back, or run with --resync and a new state directory.',
      );
    },
  );
}

/** Writes the hints, and keeps every engine from expiring the snapshot by which we know our last commit. */
async function leaveMarks(folder: TableFolder, latest: Snapshot, own: Snapshot): Promise<void> {
  await writeConsumer(folder, own.commitUser, own.id);
  await writeHints(folder, latest);
}

import { TailraceError } from '../../../base/errors.ts';
import { pathSegment } from '../../../base/names.ts';
import { type ManifestEntry, REMOVE } from '../format/manifests.ts';
import { jsonFile, optionsOf, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import {
  bucketFolder,
  dataKey,
  EARLIEST_HINT,
  LATEST_HINT,
  snapshotKey,
  type TableFolder,
} from '../format/table-folder.ts';
import { BUCKET } from '../options.ts';
import { bindSchema } from './bind-schema.ts';
import { dropTable } from './drop-table.ts';
import { History, tableGone, TOKEN_PROPERTY } from './history.ts';
import { ManifestWriter } from './manifest-writer.ts';
import type { CommitMark, StagedTable, TableReceipt, WriteStep } from './messages.ts';

const MAX_LOST_RACES = 20;
const UNTOUCHED: TableReceipt = { lastCommit: undefined, snapshot: 0 };

export interface Author extends CommitMark {
  readonly stateId: string;
  readonly commitUser: string;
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
    receipt: TableReceipt | undefined,
  ) {
    this.#receipt = receipt ?? UNTOUCHED;
    this.#mustExist = receipt !== undefined;
  }

  /** Undefined if the table is gone afterwards. */
  async run({ adopts, steps, memory, obsolete }: StagedTable): Promise<TableReceipt | undefined> {
    if (adopts !== undefined) await this.#adopt(adopts);
    for (const [index, step] of steps.entries()) {
      const { identifier, token } = this.author;
      const mark = { identifier, token: index === 0 ? token : `${token}/${index}` };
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
      await this.folder.store.delete(pinKey(snapshot));
  }

  async #write({ schema, data, changelog }: WriteStep, mark: CommitMark): Promise<void> {
    const schemaId =
      schema && (await bindSchema(this.folder, schema, this.#receipt.schemaId, this.#mustExist));
    this.#receipt = { ...this.#receipt, schemaId };
    const bound = (entry: ManifestEntry): ManifestEntry =>
      schemaId === undefined ? entry : { ...entry, _FILE: { ...entry._FILE, _SCHEMA_ID: BigInt(schemaId) } };
    if (data.length > 0)
      await this.#publish({ data: data.map(bound), changelog: changelog.map(bound) }, mark);
  }

  async #publish(content: Content, mark: CommitMark): Promise<void> {
    const { folder } = this;
    const { lastCommit, adopted, schemaId } = this.#receipt;
    // The race is with a compaction job, or with an older run that is publishing this very commit.
    for (let lost = 0; lost < MAX_LOST_RACES; lost++) {
      const schema = await folder.latestSchema();
      if (!schema) throw tableGone(folder);
      const history = await History.read(folder, this.author.stateId, adopted);
      let published = await history.find(mark);
      if (published) await leaveMarks(folder, history.latest!, history.own!);
      else {
        history.requireEndsWith(lastCommit);
        if (content !== 'nothing') await requireStaged(folder, schema, content);
        published = await this.#nextSnapshot(history.latest, schema.id, content, mark);
        if (!(await folder.store.create(snapshotKey(published.id), jsonFile(published)))) continue;
        await leaveMarks(folder, published, published);
        // A pin under an earlier prefix would hold expiry back for ever.
        if (history.own && history.own.commitUser !== published.commitUser)
          await folder.store.delete(pinKey(history.own));
      }
      this.#receipt = { lastCommit: mark, schemaId, snapshot: published.id };
      return;
    }
    throw new TailraceError(
      'transient',
      `another process took the next snapshot of ${folder.store.locate()} ${MAX_LOST_RACES} times in a row. ` +
        'If this goes on, let its compaction job commit less often.',
    );
  }

  async #nextSnapshot(
    latest: Snapshot | undefined,
    schemaId: number,
    content: Content,
    { identifier, token }: CommitMark,
  ): Promise<Snapshot> {
    const { folder } = this;
    const removeAll = async (): Promise<ManifestEntry[]> =>
      (latest ? await folder.liveFiles(latest) : []).map((entry) => ({ ...entry, _KIND: REMOVE }));
    const { data, changelog } = content === 'nothing' ? { data: await removeAll(), changelog: [] } : content;
    const added = content === 'nothing' ? 0 - rowCount(data) : rowCount(data);
    const manifests = new ManifestWriter(folder, schemaId);
    // The entries of an emptied table are left behind, since their keys may be of another type.
    const base = await manifests.baseList(
      latest && latest.totalRecordCount !== 0 ? await folder.manifestsOf(latest) : [],
    );
    const delta = await manifests.listOfEntries(data);
    const changes = changelog.length > 0 ? await manifests.listOfEntries(changelog) : undefined;
    return {
      version: 3,
      id: (latest?.id ?? 0) + 1,
      schemaId,
      baseManifestList: base.name,
      baseManifestListSize: base.size,
      deltaManifestList: delta.name,
      deltaManifestListSize: delta.size,
      changelogManifestList: changes?.name,
      changelogManifestListSize: changes?.size,
      indexManifest: latest?.indexManifest ?? undefined,
      commitUser: this.author.commitUser,
      commitIdentifier: identifier,
      commitKind: content === 'nothing' ? 'OVERWRITE' : 'APPEND',
      timeMillis: Date.now(),
      totalRecordCount: (latest?.totalRecordCount ?? 0) + added,
      deltaRecordCount: added,
      changelogRecordCount: rowCount(changelog),
      properties: { [TOKEN_PROPERTY]: token },
    };
  }
}

async function requireStaged(
  folder: TableFolder,
  schema: SchemaFile,
  { data, changelog }: Exclude<Content, 'nothing'>,
): Promise<void> {
  const [staged, now] = [data[0]!._TOTAL_BUCKETS, optionsOf(schema).get(BUCKET)];
  if (staged !== Number(now)) {
    throw new TailraceError(
      'state',
      `the option ${BUCKET} of the Paimon table at ${folder.store.locate()} has changed from ${staged} to ${now}, ` +
        `so the staged rows lie in the wrong buckets. Set it back to ${staged}.`,
    );
  }
  const listings = new Map<number, Set<string>>();
  for (const entry of [...data, ...changelog]) {
    const { _BUCKET, _FILE } = entry;
    if (!listings.has(_BUCKET))
      listings.set(_BUCKET, new Set(await folder.store.list(bucketFolder(_BUCKET))));
    if (listings.get(_BUCKET)!.has(_FILE._FILE_NAME)) continue;
    throw new TailraceError(
      'state',
      `the checkpoint names the staged file ${folder.store.locate(dataKey(entry))}, and it is missing: the table ` +
        'was deleted, or the file was swept away as an orphan. Put it back, or run with --resync and a new state directory.',
    );
  }
}

/** Writes the hints, and keeps other engines from expiring the snapshot by which we know our last commit. */
async function leaveMarks(folder: TableFolder, latest: Snapshot, own: Snapshot): Promise<void> {
  const { store } = folder;
  await store.write(pinKey(own), jsonFile({ nextSnapshot: own.id }));
  await store.write(LATEST_HINT, Buffer.from(String(latest.id)));
  if (await store.read(EARLIEST_HINT)) return;
  await store.write(EARLIEST_HINT, Buffer.from(String((await folder.snapshotIds())[0])));
}

function pinKey({ commitUser }: Snapshot): string {
  return `consumer/consumer-${pathSegment(commitUser)}`;
}

function rowCount(entries: readonly ManifestEntry[]): number {
  return entries.reduce((sum, { _FILE }) => sum + Number(_FILE._ROW_COUNT), 0);
}

import { isDeepStrictEqual } from 'node:util';
import { TailraceError } from '../../../base/errors.ts';
import { pathSegment } from '../../../base/names.ts';
import { tableId } from '../../../cdc/schema.ts';
import type { Commit, SinkCommitter } from '../../../runtime/sink.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import { optionsOf, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import {
  bucketFolder,
  EARLIEST_HINT,
  LATEST_HINT,
  schemaKey,
  snapshotKey,
  type TableFolder,
} from '../format/table-folder.ts';
import { BUCKET } from '../options.ts';
import type { Warehouse } from '../warehouse.ts';
import { History, tableGone, TOKEN_PROPERTY } from './history.ts';
import { ManifestWriter } from './manifest-writer.ts';
import { checkVersion, type CommitMark, type Receipt, type Staged, type StagedTable } from './messages.ts';

const MAX_LOST_RACES = 20;

/** Publishes what a checkpoint staged, table by table. Every step can be repeated after a crash. */
export class PaimonCommitter implements SinkCommitter<Staged, Receipt> {
  constructor(
    private readonly warehouse: Warehouse,
    private readonly stateId: string,
    private readonly commitUser: string,
  ) {}

  async commit({ checkpointId, staged, receipt }: Commit<Staged, Receipt>): Promise<Receipt> {
    for (const saved of [receipt, ...staged]) checkVersion(saved);
    const tables = new Map(receipt?.tables);
    const commit = { identifier: checkpointId, token: staged[0]!.token };
    for (const [id, table] of byTable(staged)) {
      const folder = this.warehouse.folderOf(table.name);
      let lastCommit = tables.get(id)?.lastCommit;
      if (table.create) await createTable(folder, table.create);
      if (table.data.length > 0) {
        await this.#publish(folder, table, commit, lastCommit);
        lastCommit = commit;
      }
      tables.set(id, { lastCommit });
    }
    return { version: 1, tables };
  }

  async #publish(
    folder: TableFolder,
    table: StagedTable,
    commit: CommitMark,
    previous: CommitMark | undefined,
  ): Promise<void> {
    // The race is with a compaction job, or with an older run that is publishing this very commit.
    for (let lost = 0; lost < MAX_LOST_RACES; lost++) {
      const schema = await folder.latestSchema();
      if (!schema) throw tableGone(folder);
      const history = await History.read(folder, this.stateId);
      if (await history.includes(commit)) return leaveMarks(folder, history.latest!, history.own!);
      history.requireEndsWith(previous);
      requireSameBuckets(folder, schema, table.data);
      await requireFiles(folder, [...table.data, ...table.changelog]);
      const snapshot = await this.#nextSnapshot(folder, history.latest, schema.id, table, commit);
      if (!(await folder.store.create(snapshotKey(snapshot.id), jsonFile(snapshot)))) continue;
      await leaveMarks(folder, snapshot, snapshot);
      // A pin under an earlier prefix would hold expiry back for ever.
      if (history.own && history.own.commitUser !== this.commitUser)
        await folder.store.delete(pinKey(history.own));
      return;
    }
    throw new TailraceError(
      'transient',
      `another process took the next snapshot of ${folder.store.locate()} ${MAX_LOST_RACES} times in a row. ` +
        'If this goes on, let its compaction job commit less often.',
    );
  }

  async #nextSnapshot(
    folder: TableFolder,
    latest: Snapshot | undefined,
    schemaId: number,
    { data, changelog }: StagedTable,
    { identifier, token }: CommitMark,
  ): Promise<Snapshot> {
    const manifests = new ManifestWriter(folder, schemaId);
    const base = await manifests.baseList(latest ? await folder.manifestsOf(latest) : []);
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
      commitUser: this.commitUser,
      commitIdentifier: identifier,
      commitKind: 'APPEND',
      timeMillis: Date.now(),
      totalRecordCount: (latest?.totalRecordCount ?? 0) + rowCount(data),
      deltaRecordCount: rowCount(data),
      changelogRecordCount: rowCount(changelog),
      properties: { [TOKEN_PROPERTY]: token },
    };
  }
}

/** A table gets one snapshot for a checkpoint, however many writers staged files for it. */
function byTable(staged: readonly Staged[]): Map<string, StagedTable> {
  const tables = new Map<string, StagedTable>();
  for (const { name, create, data, changelog } of staged.flatMap((part) => part.tables)) {
    const earlier = tables.get(tableId(name));
    tables.set(tableId(name), {
      name,
      create: earlier?.create ?? create,
      data: [...(earlier?.data ?? []), ...data],
      changelog: [...(earlier?.changelog ?? []), ...changelog],
    });
  }
  return tables;
}

async function createTable(folder: TableFolder, schema: SchemaFile): Promise<void> {
  if (await folder.store.create(schemaKey(schema.id), jsonFile(schema))) return;
  const found = await folder.schema(schema.id);
  if (isDeepStrictEqual({ ...found, timeMillis: 0 }, { ...schema, timeMillis: 0 })) return;
  throw new TailraceError(
    'state',
    `someone else created a different table at ${folder.store.locate()} while this run was creating its own. ` +
      'Start again with a new state directory and an empty warehouse.',
  );
}

function requireSameBuckets(folder: TableFolder, schema: SchemaFile, data: readonly ManifestEntry[]): void {
  const [staged, now] = [data[0]!._TOTAL_BUCKETS, optionsOf(schema).get(BUCKET)];
  if (staged === Number(now)) return;
  throw new TailraceError(
    'state',
    `the option ${BUCKET} of the Paimon table at ${folder.store.locate()} has changed from ${staged} to ${now}, ` +
      `so the staged rows lie in the wrong buckets. Set it back to ${staged}.`,
  );
}

async function requireFiles(folder: TableFolder, entries: readonly ManifestEntry[]): Promise<void> {
  const listings = new Map<number, Set<string>>();
  for (const { _BUCKET, _FILE } of entries) {
    const bucket = bucketFolder(_BUCKET);
    if (!listings.has(_BUCKET)) listings.set(_BUCKET, new Set(await folder.store.list(bucket)));
    if (listings.get(_BUCKET)!.has(_FILE._FILE_NAME)) continue;
    throw new TailraceError(
      'state',
      `the checkpoint names the staged file ${folder.store.locate(`${bucket}/${_FILE._FILE_NAME}`)}, and it is ` +
        'missing: the table was deleted, or the file was swept away as an orphan. Put it back; or, to copy ' +
        'everything again, use a new state directory and an empty warehouse.',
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

function jsonFile(value: object): Buffer {
  return Buffer.from(JSON.stringify(value, undefined, 2));
}

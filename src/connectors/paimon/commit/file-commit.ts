import type { Logger } from '../../../base/log.ts';
import { DamagedFile } from '../../../replication/contracts/table-sink.ts';
import { displayName } from '../../../table/schema.ts';
import type { HashIndexes } from '../buckets/hash-indexes.ts';
import type { LookupCompaction, LookupScope } from '../compaction/lookup.ts';
import type { CompactionSettings } from '../compaction/rewrite.ts';
import { type ManifestEntry, removalOf, replay } from '../format/manifests.ts';
import type { SchemaFile, Snapshot } from '../format/metadata.ts';
import { SnapshotIndex } from '../format/snapshot-index.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { TableFiles } from '../read/table-files.ts';
import type { WriteStep } from './messages.ts';
import type { Delta } from './next-snapshot.ts';

/** What keeps a table's index files up to date. It lasts from one commit to the next, for the sake of its caches. */
export interface IndexWriters {
  readonly hashIndexes: HashIndexes;
  readonly compactor: {
    readonly folder: TableFolder;
    readonly lookups: LookupCompaction;
    lookUp(settings: CompactionSettings): Promise<boolean>;
  };
}

type FileDelta = Omit<Delta, 'about'>;

/** Works out the data, changelog and index files with which one snapshot publishes some staged files. */
export class FileCommit {
  /** The keys of the files that it has written itself. */
  readonly written: string[] = [];
  readonly #folder: TableFolder;

  /** The steps have the ids that their schemas have in the table, or will have. */
  constructor(
    private readonly indexWriters: IndexWriters,
    private readonly schema: SchemaFile,
    private readonly writes: readonly WriteStep[],
    private readonly settings: CompactionSettings,
  ) {
    this.#folder = indexWriters.compactor.folder;
  }

  async addedTo(latest: Snapshot | undefined): Promise<FileDelta> {
    const { schema } = this;
    const index = this.settings.dynamicBuckets && (await this.#indexWithNewKeys(latest));
    return { schema, data: this.#staged, changelog: this.#changelog, index: index?.changedEntries };
  }

  /** With `abandonsFiles`, the old files are not listed as removed. */
  async replacing(latest: Snapshot | undefined, abandonsFiles: boolean, log: Logger): Promise<FileDelta> {
    const removed = latest && !abandonsFiles ? await this.#folder.liveFiles(latest) : [];
    const index = await this.#indexWithNewKeys(undefined);
    const deletions =
      latest && this.#looksUp && this.settings.changelogProducer === 'lookup'
        ? await this.#deletionsOf(latest, log)
        : [];
    const { data, changelog } = await this.asWholeTable();
    return {
      schema: this.schema,
      data: [...removed.map(removalOf), ...data],
      changelog: [...this.#changelog, ...deletions, { schema: this.schema, entries: changelog }],
      index: index.entries,
      abandonsFiles,
    };
  }

  /** The staged files as a whole table. One that needs lookups gets them now, or other engines would see it empty. */
  async asWholeTable(): Promise<{ data: ManifestEntry[]; changelog: ManifestEntry[] }> {
    if (!this.#looksUp) return { data: this.#staged, changelog: [] };
    const scope = await this.#scopeOf(this.schema, undefined);
    const { data, changelog } = await this.indexWriters.compactor.lookups.run(scope, this.#staged);
    const net = new Map<string, ManifestEntry>();
    replay(net, [...this.#staged, ...data]);
    return { data: [...net.values()], changelog };
  }

  get #looksUp(): boolean {
    return this.settings.needsLookup && !this.settings.writeOnly;
  }

  get #staged(): ManifestEntry[] {
    return this.writes.flatMap(({ data }) => data);
  }

  get #changelog(): Delta['changelog'] {
    return this.writes.map(({ schema, changelog }) => ({ schema, entries: changelog }));
  }

  async #indexWithNewKeys(base: Snapshot | undefined): Promise<SnapshotIndex> {
    const { index, files } = await this.#scopeOf(this.schema, base);
    if (this.settings.dynamicBuckets) await this.indexWriters.hashIndexes.add(index, files, this.#staged);
    this.written.push(...index.written);
    return index;
  }

  async #deletionsOf(latest: Snapshot, log: Logger): Promise<Delta['changelog']> {
    const folder = this.#folder;
    const schema = await folder.schema(latest.schemaId);
    try {
      const scope = await this.#scopeOf(schema, latest);
      return [
        {
          schema,
          entries: await this.indexWriters.compactor.lookups.deleteAll(scope, await folder.liveFiles(latest)),
        },
      ];
    } catch (error) {
      if (!(error instanceof DamagedFile)) throw error;
      log.warn(
        `${displayName(folder.name)}: ${error.fault}, so the changelog lacks the deletion of its rows.`,
      );
      return [];
    }
  }

  async #scopeOf(schema: SchemaFile, snapshot: Snapshot | undefined): Promise<LookupScope> {
    const { settings, written, writes } = this;
    const files = new TableFiles(this.#folder, schema, [schema, ...writes.map((write) => write.schema)]);
    return { files, settings, written, index: await SnapshotIndex.read(this.#folder, schema, snapshot) };
  }
}

import { randomUUID } from 'node:crypto';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { displayName } from '../../../cdc/schema.ts';
import type { TagCause } from '../../../cdc/tag-cause.ts';
import {
  fileKeysOf,
  type StagedTable,
  type Step,
  type TableMemory,
  type WriteStep,
} from '../commit/messages.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import { sameLayout, type SchemaFile, type Snapshot, standsFor } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { BadFile, type TableFolder } from '../format/table-folder.ts';
import type { TableProperties, WriteSettings } from '../options.ts';
import { BlockFiles } from '../resync/block-files.ts';
import type { ShardRuns } from '../resync/spool.ts';
import { storedRuns } from '../resync/stored-runs.ts';
import { shardsOf } from '../rows/shards.ts';
import { requireWritableTable, settingsOf } from '../table-settings.ts';
import type { Threads } from '../threads/threads.ts';
import { sequenceVector } from './data-file.ts';
import type { ShardFiles } from './shard-writer.ts';

export interface StageTools {
  readonly properties: TableProperties;
  readonly threads: Threads;
  /** The id of a checkpoint up to which everything is published. */
  readonly published: () => number;
}

const RESYNC_FOLDER = 'resync';
const MAX_FOLDER_NAME_BYTES = 255;

/** A table as it will be once all that is staged is published. Nothing that it writes is visible before that. */
export class TableStage {
  /** Undefined if there is no table. */
  schema: SchemaFile | undefined;
  /** One sequence runs through all buckets, so that a reader can restore the order of the changes. */
  nextSequence = 0;
  hasFiles = false;
  readonly blocks: BlockFiles;
  readonly #stem = randomUUID();
  #fileCount = 0;
  /** The time of the first schema, as of the last checkpoint. */
  #createdAt: number | undefined;
  #steps: Step[] = [];
  /** While a resync is under way, the steps after those. No checkpoint publishes them until it is over. */
  #held: Step[] | undefined;
  /** Why the table's files could not be listed. They must be replaced before any is added to them. */
  #damage: BadFile | undefined;
  /** The steps of earlier checkpoints that may not be published yet. */
  #handed: { readonly checkpointId: number; readonly steps: readonly Step[] }[] = [];
  /** The keys of files that no checkpoint has been told of. */
  readonly #unclaimed = new Set<string>();
  #obsolete: string[] = [];

  constructor(
    readonly folder: TableFolder,
    private readonly tools: StageTools,
  ) {
    this.blocks = new BlockFiles(folder.store, () => this.#newKey(RESYNC_FOLDER, 'rows', ''));
  }

  /** Starts from a table that is there, and the steps that were held back from it. */
  async open(
    schema: SchemaFile,
    latest: Snapshot | undefined,
    held: readonly Step[] | undefined,
  ): Promise<void> {
    const { folder } = this;
    requireWritableTable(folder, this.tools.properties, schema);
    this.schema = schema;
    this.#createdAt = await folder.createdAt();
    const { bucketCount } = this.settings;
    const files = await (latest && folder.liveFiles(latest))?.catch((error: unknown) => {
      if (!(error instanceof BadFile)) throw error;
      [this.#damage, this.hasFiles] = [error, true];
    });
    for (const entry of files ?? []) {
      if (entry._TOTAL_BUCKETS !== bucketCount && bucketCount > 0) {
        throw new TailraceError(
          'state',
          `${folder.label} has files for ${entry._TOTAL_BUCKETS} buckets, but its option ` +
            `bucket says ${bucketCount}. Set it back to ${entry._TOTAL_BUCKETS}.`,
        );
      }
      this.hasFiles = true;
      this.#numberAfter(entry);
    }
    this.#held = held?.map(copyOf);
    for (const step of this.#held ?? []) {
      if (step.kind === 'empty') [this.#damage, this.hasFiles] = [undefined, false];
      if (step.kind !== 'write') continue;
      this.schema = step.schema;
      this.hasFiles ||= step.data.length > 0;
      for (const entry of [...step.data, ...step.changelog]) this.#numberAfter(entry);
    }
  }

  get isHolding(): boolean {
    return this.#held !== undefined;
  }

  /** Whether a step is on its way that removes all of the table's files. */
  get isEmptying(): boolean {
    return this.#unpublished().some(({ kind }) => kind === 'empty');
  }

  /**
   * Keeps the coming steps from readers, until `unhold`. With `fromCheckpoint`, also the rows that were staged since
   * the last checkpoint, which may end inside a transaction.
   */
  hold(fromCheckpoint = false): void {
    if (this.#held) return;
    const steps = this.#steps;
    // Steps that are joined must stay together.
    const start =
      steps.findLastIndex((step) => step.kind !== 'write' && !(step.kind === 'empty' && step.joinsNext)) + 1;
    this.#held = fromCheckpoint ? steps.splice(start) : [];
    // The table must exist as soon as a checkpoint knows of it.
    const [first] = this.#held;
    if (first?.kind === 'write' && first.schema!.id === 0)
      steps.push({ kind: 'write', schema: first.schema, data: [], changelog: [] });
  }

  /** Has the held steps published in one snapshot. The tags among them follow, since they need its schemas. */
  unhold(): void {
    const held = this.#held ?? [];
    const joined = held.filter((step) => step.kind === 'write' || step.kind === 'empty');
    this.#held = undefined;
    this.#steps.push(
      ...joined.map((step, index) => ({ ...step, joinsNext: index < joined.length - 1 })),
      ...held.filter(({ kind }) => kind === 'tag'),
    );
  }

  /** Tags the table as readers will see it until the resync is over, if there is one. */
  tag(cause: TagCause): void {
    // Those that `hold` took along have whole rows of the old table.
    while (this.#held?.[0]?.kind === 'write' && this.#held[0].data.length > 0)
      this.#steps.push({ ...(this.#held.shift() as WriteStep), joinsNext: false });
    const hasFiles = this.hasFiles || this.#held?.some(({ kind }) => kind === 'empty');
    // Nobody could read the tag of a damaged table, and nothing would expire while it is there.
    if (hasFiles && !this.#damage) this.#steps.push({ kind: 'tag', cause, atMs: Date.now() });
  }

  /** Tags rows that are in no snapshot, because a resync has them. Only while holding. */
  async tagLogged(cause: TagCause, batches: AsyncIterable<ChangeBatch>): Promise<void> {
    const logged: WriteStep = { kind: 'write', schema: this.schema, data: [], changelog: [] };
    for await (const batch of batches) addFiles(logged, await this.#writeFiles(batch, false));
    this.#held!.push({ kind: 'tag', cause, atMs: Date.now(), logged });
  }

  /** Puts the coming files into a step of their own, which `undoStep` can take back. Only while holding. */
  beginStep(): void {
    this.#held!.push({ kind: 'write', schema: this.schema, data: [], changelog: [] });
  }

  undoStep(): void {
    if (this.#held!.at(-1)?.kind === 'write') this.release(fileKeysOf(this.#held!.pop()!));
    this.beginStep();
  }

  get settings(): WriteSettings {
    return settingsOf(this.folder, this.tools.properties, this.schema!);
  }

  /** The schema to build the next one on. Another engine may have added to it. */
  async newestSchema(): Promise<SchemaFile | undefined> {
    const { schema } = this;
    const steps = this.#unpublished();
    // While a change of ours is on its way, the newest file may be an earlier one of our own.
    if (!schema || steps.some((step) => step.kind !== 'write' || step.schema !== schema)) return schema;
    const latest = await this.folder.latestSchema();
    for (let id = schema.id; latest && id <= latest.id; id++)
      if (standsFor(await this.folder.schema(id), schema)) return latest;
    return schema;
  }

  setSchema(schema: SchemaFile): void {
    if (this.schema && this.schema.id === schema.id && sameLayout(this.schema, schema)) return;
    this.schema = schema;
    this.#writeStep();
  }

  /** Stages a data file for each shard that has changes; there is at least one. The batch has the schema's fields. */
  async write(batch: ChangeBatch, isChange = true): Promise<void> {
    if (this.#damage && !this.#held) throw this.#damage;
    const files = await this.#writeFiles(batch, isChange);
    // All at once, since a checkpoint can come while a resync writes.
    addFiles(this.#writeStep(), files);
    this.hasFiles = true;
  }

  /** See `EmptyStep` for `abandonsFiles`. */
  empty(abandonsFiles = false): void {
    if (!this.hasFiles) return;
    // Held rows would be published together with their removal, so only their changelog is of use.
    for (const step of this.#held ?? [])
      if (step.kind === 'write')
        this.release(fileKeysOf({ ...step, data: step.data.splice(0), changelog: [] }));
    (this.#held ?? this.#steps).push({
      kind: 'empty',
      abandonsFiles: abandonsFiles || this.#damage !== undefined,
    });
    [this.#damage, this.hasFiles] = [undefined, false];
  }

  /** What was staged since the last checkpoint is never published. */
  async drop(): Promise<void> {
    await this.discard();
    const spare = { stem: this.#stem, from: this.#fileCount };
    this.#steps = [{ kind: 'drop', createdAt: this.#createdAt, spare }];
    this.schema = this.#held = this.#damage = undefined;
    this.hasFiles = false;
  }

  hasWritten(key: string): boolean {
    return key.includes(this.#stem);
  }

  /** Has these files deleted, once a checkpoint no longer names them. */
  release(keys: readonly string[]): void {
    this.#obsolete = this.#obsolete.concat(keys);
  }

  async storedRuns(): Promise<ShardRuns> {
    if (this.#damage) throw this.#damage;
    return storedRuns(this.folder, this.schema!, () => this.folder.latestSnapshot(), this.#unpublished());
  }

  /** Hands over all that was staged since the last call. `blocks` are the keys of those that the checkpoint names. */
  take(
    checkpointId: number,
    blocks: readonly string[],
  ): Pick<StagedTable, 'steps' | 'obsolete'> & Pick<TableMemory, 'held'> {
    const [steps, obsolete] = [this.#steps, this.#obsolete];
    [this.#steps, this.#obsolete] = [[], []];
    this.#forgetPublished();
    if (steps.length > 0) this.#handed.push({ checkpointId, steps });
    for (const step of steps) {
      if (step.kind === 'drop') this.#createdAt = undefined;
      if (step.kind === 'write') this.#createdAt ??= step.schema!.timeMillis;
    }
    const held = this.#held?.map(copyOf);
    const files = [...steps, ...(held ?? [])].flatMap(fileKeysOf);
    for (const key of [...files, ...blocks, ...obsolete]) this.#unclaimed.delete(key);
    return { steps, obsolete, held };
  }

  /** Deletes the files that no checkpoint has been told of. */
  async discard(): Promise<void> {
    for (const key of this.#unclaimed) await this.folder.store.delete(key);
    this.#unclaimed.clear();
  }

  #writeFiles(batch: ChangeBatch, isChange: boolean): Promise<ShardFiles<ManifestEntry>[]> {
    const { folder, settings, nextSequence } = this;
    const sequences = sequenceVector(batch.length, (row) => nextSequence + row);
    const flush = { schema: this.schema!, settings, batch, sequences };
    const write = this.tools.threads.shardWriter(folder, flush);
    const partitioning = new Partitioning(flush.schema);
    this.nextSequence += batch.length;
    return mapConcurrently(shardsOf(batch, settings), async (rows) => {
      const place = this.#checkedFolder(partitioning.folderOf(rows.shard));
      const data = this.#newKey(place, 'data', '.parquet');
      const hasChangelog = settings.writesChangelog && isChange;
      return write(rows, {
        data,
        changelog: hasChangelog ? this.#newKey(place, 'changelog', '.parquet') : undefined,
      });
    });
  }

  #unpublished(): Step[] {
    this.#forgetPublished();
    return [...this.#handed.flatMap(({ steps }) => steps), ...this.#steps, ...(this.#held ?? [])];
  }

  #numberAfter({ _FILE }: ManifestEntry): void {
    this.nextSequence = Math.max(this.nextSequence, Number(_FILE._MAX_SEQUENCE_NUMBER) + 1);
  }

  #forgetPublished(): void {
    const published = this.tools.published();
    this.#handed = this.#handed.filter(({ checkpointId }) => checkpointId > published);
  }

  #writeStep(): WriteStep {
    const steps = this.#held ?? this.#steps;
    const last = steps.at(-1);
    if (last?.kind === 'write' && last.schema === this.schema) return last;
    const step: WriteStep = { kind: 'write', schema: this.schema, data: [], changelog: [] };
    steps.push(step);
    return step;
  }

  #newKey(folder: string, kind: string, extension: string): string {
    const key = `${folder}/${kind}-${this.#stem}-${this.#fileCount++}${extension}`;
    this.#unclaimed.add(key);
    return key;
  }

  #checkedFolder(folder: string): string {
    const tooLong = folder.split('/').find((name) => Buffer.byteLength(name) > MAX_FOLDER_NAME_BYTES);
    if (tooLong) {
      throw new TailraceError(
        'data',
        `a row of ${displayName(this.folder.name)} is in the partition ${tooLong.slice(0, 60)}..., and the name of a folder ` +
          `can have only ${MAX_FOLDER_NAME_BYTES} bytes. Partition the table by a column with shorter values.`,
      );
    }
    return folder;
  }
}

function addFiles(step: WriteStep, files: readonly ShardFiles<ManifestEntry>[]): void {
  for (const { data, changelog } of files) {
    step.data.push(data);
    if (changelog) step.changelog.push(changelog);
  }
}

/** The lists of a step grow, and a checkpoint must keep them as they were. */
function copyOf(step: Step): Step {
  return step.kind === 'write' ? { ...step, data: [...step.data], changelog: [...step.changelog] } : step;
}

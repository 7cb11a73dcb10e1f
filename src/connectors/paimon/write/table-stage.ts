import { randomUUID } from 'node:crypto';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { displayName } from '../../../cdc/schema.ts';
import {
  fileKeysOf,
  type StagedTable,
  type Step,
  type TableMemory,
  type WriteStep,
} from '../commit/messages.ts';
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
import type { TagCause } from '../../../cdc/tag-cause.ts';
import type { ManifestEntry } from '../format/manifests.ts';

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
    const start = this.#steps.findLastIndex(({ kind }) => kind !== 'write') + 1;
    this.#held = fromCheckpoint ? this.#steps.splice(start) : [];
    // The table must exist as soon as a checkpoint knows of it.
    const [first] = this.#held;
    if (first?.kind === 'write' && first.schema!.id === 0)
      this.#steps.push({ ...first, data: [], changelog: [] });
  }

  /** Has the held steps published in one snapshot. Only a tag among them needs one more, to refer to. */
  unhold(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const [index, step] of held.entries()) {
      const next = held[index + 1]?.kind;
      if (!next || step.kind === 'tag' || step.kind === 'drop') this.#steps.push(step);
      else this.#steps.push(next === 'tag' ? { ...step, isIncomplete: true } : { ...step, joinsNext: true });
    }
  }

  /** Tags all the rows that have been staged. Held steps that add none are no part of it. */
  tag(cause: TagCause): void {
    // Nobody could read that tag, and nothing would expire while it is there.
    if (!this.hasFiles || this.#damage) return;
    const step = { kind: 'tag', cause, atMs: Date.now() } as const;
    const last =
      this.#held?.findLastIndex((it) => it.kind === 'tag' || (it.kind === 'write' && it.data.length > 0)) ??
      -1;
    if (last < 0) this.#steps.push(step);
    else this.#held!.splice(last + 1, 0, step);
  }

  /** Puts the coming files into a step of their own, which `undoStep` can take back. Only while holding. */
  beginStep(): void {
    this.#held!.push({ kind: 'write', schema: this.schema, data: [], changelog: [] });
  }

  undoStep(): void {
    this.release(this.#held!.splice(-1).flatMap(fileKeysOf));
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
    const { folder, settings, nextSequence } = this;
    const sequences = sequenceVector(batch.length, (row) => nextSequence + row);
    const flush = { schema: this.schema!, settings, batch, sequences };
    const write = this.tools.threads.shardWriter(folder, flush);
    const partitioning = new Partitioning(flush.schema);
    this.nextSequence += batch.length;
    const staged = await mapConcurrently(shardsOf(batch, settings), async (rows) => {
      const place = this.#checkedFolder(partitioning.folderOf(rows.shard));
      const data = this.#newKey(place, 'data', '.parquet');
      const hasChangelog = settings.writesChangelog && isChange;
      return write(rows, {
        data,
        changelog: hasChangelog ? this.#newKey(place, 'changelog', '.parquet') : undefined,
      });
    });
    // All at once, since a checkpoint can come while a resync writes.
    const step = this.#writeStep();
    for (const { data, changelog } of staged) {
      step.data.push(data);
      if (changelog) step.changelog.push(changelog);
    }
    this.hasFiles = true;
  }

  /** See `EmptyStep` for `abandonsFiles`. */
  empty(abandonsFiles = false): void {
    if (!this.hasFiles) return;
    // Held rows would be published together with their removal, so only their changelog is of use.
    const held = this.#held ?? [];
    for (const step of held.slice(held.findLastIndex(({ kind }) => kind === 'tag') + 1))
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

/** The lists of a step grow, and a checkpoint must keep them as they were. */
function copyOf(step: Step): Step {
  return step.kind === 'write' ? { ...step, data: [...step.data], changelog: [...step.changelog] } : step;
}

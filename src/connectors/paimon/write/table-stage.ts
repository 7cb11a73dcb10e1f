import { randomUUID } from 'node:crypto';
import { TailraceError } from '../../../base/errors.ts';
import type { Compress } from '../../../base/zstd.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import type { StagedTable, Step, WriteStep } from '../commit/messages.ts';
import { ADD, type ManifestEntry, NO_PARTITION, RECORD_VERSION } from '../format/manifests.ts';
import { sameLayout, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import { bucketFolder, dataKey, type TableFolder } from '../format/table-folder.ts';
import type { TableProperties, WriteSettings } from '../options.ts';
import { BlockFiles } from '../resync/block-files.ts';
import type { BucketRuns } from '../resync/spool.ts';
import { storedRuns } from '../resync/stored-runs.ts';
import { requireWritableTable, settingsOf } from '../table-plan.ts';
import { sortedBuckets } from './buckets.ts';
import { DataFileEncoder, type EncodedFile } from './data-file.ts';
import { ChunkEncoder } from './parquet-file.ts';

export interface StageTools {
  readonly properties: TableProperties;
  readonly compress: Compress;
  /** The id of a checkpoint up to which everything is published. */
  readonly published: () => number;
}

const RESYNC_FOLDER = 'resync';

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

  /** Starts from a table that is there. */
  async open(schema: SchemaFile, latest: Snapshot | undefined): Promise<void> {
    const { folder } = this;
    requireWritableTable(folder, this.tools.properties, schema);
    this.schema = schema;
    this.#createdAt = await folder.createdAt();
    const { bucketCount } = this.settings;
    for (const { _FILE, _TOTAL_BUCKETS } of latest ? await folder.liveFiles(latest) : []) {
      if (_TOTAL_BUCKETS !== bucketCount) {
        throw new TailraceError(
          'state',
          `the Paimon table at ${folder.store.locate()} has files for ${_TOTAL_BUCKETS} buckets, but its option ` +
            `bucket says ${bucketCount}. Set it back to ${_TOTAL_BUCKETS}.`,
        );
      }
      this.hasFiles = true;
      this.nextSequence = Math.max(this.nextSequence, Number(_FILE._MAX_SEQUENCE_NUMBER) + 1);
    }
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
      if (sameLayout(await this.folder.schema(id), schema)) return latest;
    return schema;
  }

  setSchema(schema: SchemaFile): void {
    if (this.schema && this.schema.id === schema.id && sameLayout(this.schema, schema)) return;
    this.schema = schema;
    this.#writeStep();
  }

  /** Stages a data file for each bucket that has changes; there is at least one. The batch has the schema's fields. */
  async write(batch: ChangeBatch, isChange = true): Promise<void> {
    const { settings } = this;
    const chunks = new ChunkEncoder(this.tools.compress, settings);
    const files = new DataFileEncoder(batch, this.schema!, this.nextSequence, chunks);
    const [data, changelog]: [ManifestEntry[], ManifestEntry[]] = [[], []];
    this.nextSequence += batch.length;
    for (const { bucket, all, newest } of sortedBuckets(batch, settings)) {
      const file = files.encode(newest);
      data.push(await this.#stage('data', bucket, file, settings));
      if (!settings.writesChangelog || !isChange) continue;
      const changes = newest.length === all.length ? file : files.encode(all);
      changelog.push(await this.#stage('changelog', bucket, changes, settings));
    }
    // All at once, since a checkpoint can come while a resync writes.
    const step = this.#writeStep();
    for (const entry of data) step.data.push(entry);
    for (const entry of changelog) step.changelog.push(entry);
    this.hasFiles = true;
  }

  empty(): void {
    if (this.hasFiles) this.#steps.push({ kind: 'empty' });
    this.hasFiles = false;
  }

  /** What was staged since the last checkpoint is never published. */
  async drop(): Promise<void> {
    await this.discard();
    const spare = { stem: this.#stem, from: this.#fileCount };
    this.#steps = [{ kind: 'drop', createdAt: this.#createdAt, spare }];
    this.schema = undefined;
    this.hasFiles = false;
  }

  /** Has these blocks deleted, once a checkpoint no longer names them. */
  release(keys: readonly string[]): void {
    this.#obsolete = this.#obsolete.concat(keys);
  }

  storedRuns(target: TargetSchema): Promise<BucketRuns> {
    return storedRuns(this.folder, target, () => this.folder.latestSnapshot(), this.#unpublished());
  }

  /** Hands over all that was staged since the last call. `blocks` are the keys of those that the checkpoint names. */
  take(checkpointId: number, blocks: readonly string[]): Pick<StagedTable, 'steps' | 'obsolete'> {
    const [steps, obsolete] = [this.#steps, this.#obsolete];
    [this.#steps, this.#obsolete] = [[], []];
    this.#forgetPublished();
    if (steps.length > 0) this.#handed.push({ checkpointId, steps });
    for (const step of steps) {
      if (step.kind === 'drop') this.#createdAt = undefined;
      if (step.kind !== 'write') continue;
      this.#createdAt ??= step.schema!.timeMillis;
      for (const entry of [...step.data, ...step.changelog]) this.#unclaimed.delete(dataKey(entry));
    }
    for (const key of [...blocks, ...obsolete]) this.#unclaimed.delete(key);
    return { steps, obsolete };
  }

  /** Deletes the files that no checkpoint has been told of. */
  async discard(): Promise<void> {
    for (const key of this.#unclaimed) await this.folder.store.delete(key);
    this.#unclaimed.clear();
  }

  #unpublished(): Step[] {
    this.#forgetPublished();
    return [...this.#handed.flatMap(({ steps }) => steps), ...this.#steps];
  }

  #forgetPublished(): void {
    const published = this.tools.published();
    this.#handed = this.#handed.filter(({ checkpointId }) => checkpointId > published);
  }

  #writeStep(): WriteStep {
    const last = this.#steps.at(-1);
    if (last?.kind === 'write' && last.schema === this.schema) return last;
    const step: WriteStep = { kind: 'write', schema: this.schema, data: [], changelog: [] };
    this.#steps.push(step);
    return step;
  }

  #newKey(folder: string, kind: string, extension: string): string {
    const key = `${folder}/${kind}-${this.#stem}-${this.#fileCount++}${extension}`;
    this.#unclaimed.add(key);
    return key;
  }

  async #stage(
    kind: string,
    bucket: number,
    { bytes, description }: EncodedFile,
    { bucketCount }: WriteSettings,
  ): Promise<ManifestEntry> {
    const key = this.#newKey(bucketFolder(bucket), kind, '.parquet');
    await this.folder.store.write(key, bytes);
    return {
      _VERSION: RECORD_VERSION,
      _KIND: ADD,
      _PARTITION: NO_PARTITION,
      _BUCKET: bucket,
      _TOTAL_BUCKETS: bucketCount,
      _FILE: { _FILE_NAME: key.slice(key.indexOf('/') + 1), ...description },
    };
  }
}

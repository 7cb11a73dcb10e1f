import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { unsupported } from '../../../base/errors.ts';
import type { Compress } from '../../../base/zstd.ts';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import { displayName, type TableSchema } from '../../../cdc/schema.ts';
import type { StagedTable } from '../commit/messages.ts';
import { ADD, type ManifestEntry, NO_PARTITION, RECORD_VERSION } from '../format/manifests.ts';
import { bucketFolder } from '../format/table-folder.ts';
import type { TablePlan } from '../table-plan.ts';
import { rowsByBucket } from './buckets.ts';
import { DataFileEncoder, type EncodedFile } from './data-file.ts';
import { ChunkEncoder } from './parquet-file.ts';
import { isAscending, keyOrder, lastOfEachKey, sortRows } from './row-order.ts';

/** Buffers the changes of one table, and stages them as files that no snapshot names yet. */
export class TableWriter {
  readonly #fileStem = randomUUID();
  #fileCount = 0;
  /** The last schema object that was found equal to the planned one, which saves comparing every batch's. */
  #checkedSchema: TableSchema;
  #buffer: ChangeBatch;
  #mustCreate: boolean;
  #data: ManifestEntry[] = [];
  #changelog: ManifestEntry[] = [];

  /** One sequence runs through all buckets, so that a reader can restore the order of the changes. */
  constructor(
    private readonly plan: TablePlan,
    private nextSequence: number,
    private readonly compress: Compress,
  ) {
    this.#checkedSchema = plan.source;
    this.#buffer = new ChangeBatch(plan.source);
    this.#mustCreate = !plan.exists;
  }

  get bufferedBytes(): number {
    return this.#buffer.byteSize;
  }

  append(batch: ChangeBatch): void {
    if (batch.schema !== this.#checkedSchema) this.#checkSchema(batch.schema);
    this.#buffer.append(batch);
  }

  /** Writes a data file for each bucket that has changes; there is at least one. The buffer keeps its memory. */
  async flush(): Promise<void> {
    const batch = this.#buffer;
    const { schema, settings } = this.plan;
    const chunks = new ChunkEncoder(this.compress, settings);
    const files = new DataFileEncoder(batch, schema, this.nextSequence, chunks);
    const key = schema.primaryKeys.map((name) => files.vectorOf(name));
    const order = keyOrder(key);
    const bucketKey = (settings.bucketKey ?? schema.primaryKeys).map((name) => files.vectorOf(name));
    for (const [bucket, rows] of rowsByBucket(bucketKey, settings.bucketCount)) {
      let newest = rows;
      if (!isAscending(rows, order)) {
        sortRows(rows, key);
        newest = lastOfEachKey(rows, order);
      }
      const data = files.encode(newest);
      this.#data.push(await this.#stage('data', bucket, data));
      if (!settings.writesChangelog) continue;
      const changelog = newest.length === rows.length ? data : files.encode(rows);
      this.#changelog.push(await this.#stage('changelog', bucket, changelog));
    }
    this.nextSequence += batch.length;
    batch.clear();
  }

  /** Lets go of the memory that the buffered rows do not need. */
  shrink(): void {
    const rows = this.#buffer;
    this.#buffer = new ChangeBatch(this.plan.source);
    this.#buffer.append(rows);
  }

  /** Hands over all that was staged since the last call. Undefined if there is nothing to commit. */
  takeStaged(): StagedTable | undefined {
    if (!this.#mustCreate && this.#data.length === 0) return undefined;
    const { source, schema } = this.plan;
    const create = this.#mustCreate ? schema : undefined;
    this.#mustCreate = false;
    return {
      name: { database: source.database, table: source.table },
      create,
      data: this.#data.splice(0),
      changelog: this.#changelog.splice(0),
    };
  }

  /** Deletes the files that no checkpoint has been told of. */
  async discard(): Promise<void> {
    for (const { _BUCKET, _FILE } of [...this.#data.splice(0), ...this.#changelog.splice(0)]) {
      await this.plan.folder.store.delete(`${bucketFolder(_BUCKET)}/${_FILE._FILE_NAME}`);
    }
  }

  #checkSchema(schema: TableSchema): void {
    const shape = ({ columns, primaryKey }: TableSchema): unknown => [
      columns.map(({ name, type, nullable }) => [name, type, nullable]),
      primaryKey,
    ];
    if (!isDeepStrictEqual(shape(schema), shape(this.plan.source))) {
      throw unsupported(
        `A change to the columns or the key of ${displayName(schema)}`,
        'Copy the table again, with a new state directory and an empty warehouse.',
      );
    }
    this.#checkedSchema = schema;
  }

  async #stage(prefix: string, bucket: number, { bytes, description }: EncodedFile): Promise<ManifestEntry> {
    const name = `${prefix}-${this.#fileStem}-${this.#fileCount++}.parquet`;
    await this.plan.folder.store.write(`${bucketFolder(bucket)}/${name}`, bytes);
    return {
      _VERSION: RECORD_VERSION,
      _KIND: ADD,
      _PARTITION: NO_PARTITION,
      _BUCKET: bucket,
      _TOTAL_BUCKETS: this.plan.settings.bucketCount,
      _FILE: { _FILE_NAME: name, ...description },
    };
  }
}

import { randomUUID } from 'node:crypto';
import type { Logger } from '../../base/log.ts';
import { deleteUnneeded } from '../../storage/clean-up.ts';
import type { ChangeBatch } from '../../table/change-batch.ts';
import type { TagCause } from '../evolution/loss.ts';
import type { StagedTable, Step, StoredSchema, TableMemory, WriteStep } from '../contracts/staged.ts';
import { BlockFiles } from '../resync/block-files.ts';
import type { ShardRuns, TableLayout } from '../../table/runs/shards.ts';
import {
  DamagedFile,
  retryIfDamaged,
  type SinkTable,
  type StagedRows,
  type TableSnapshot,
} from '../contracts/table-sink.ts';

/** A table as it will be once all that is staged is published. Nothing that it writes is visible before that. */
export class TableStage {
  /** The newest schema, or undefined if there is no table. */
  schema: StoredSchema | undefined;
  /** One sequence runs through all buckets, so that a reader can restore the order of the changes. */
  nextSequence = 0;
  hasFiles = false;
  readonly blocks: BlockFiles;
  readonly #filePrefix = randomUUID();
  #fileCount = 0;
  /** The time of the first schema, as of the last checkpoint. */
  #createdAt: number | undefined;
  #steps: Step[] = [];
  /** The steps of a running resync, which follow `#steps`. Checkpoints save them, and do not publish them until it is over. */
  #held: Step[] | undefined;
  /** Why the table's files could not be listed. They must be replaced before any is added to them. */
  #damage: DamagedFile | undefined;
  /** The steps of earlier checkpoints that may not be published yet. */
  #checkpointed: { readonly checkpointId: number; readonly steps: readonly Step[] }[] = [];
  /** The keys of files that no checkpoint has been told of. */
  readonly #uncheckpointedFiles = new Set<string>();
  #obsolete: string[] = [];

  /** `published` gives the id of a checkpoint up to which everything is published. */
  constructor(
    readonly table: SinkTable,
    private readonly published: () => number,
  ) {
    this.blocks = new BlockFiles(table.store, () => this.#newKey(table.resyncFolder, 'rows', ''));
  }

  /** Opens an existing table, with the held steps that the checkpoint has saved. */
  async open(schema: StoredSchema, held: readonly Step[] | undefined): Promise<void> {
    const { table } = this;
    table.requireWritable?.(schema);
    this.schema = schema;
    this.#createdAt = await table.createdAt();
    const files = await retryIfDamaged(async () => {
      const latest = await table.latestSnapshot();
      return latest && table.filesOf(latest, schema);
    }).catch((error: unknown) => {
      if (!(error instanceof DamagedFile)) throw error;
      [this.#damage, this.hasFiles] = [error, true];
    });
    for (const file of files ?? []) {
      this.hasFiles = true;
      this.#numberAfter(file);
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

  /** Whether an unpublished step removes all of the table's files. */
  get isEmptying(): boolean {
    return this.#unpublished().some(({ kind }) => kind === 'empty');
  }

  /**
   * Holds the following steps back until `publishHeld`. With `fromCheckpoint`, it also holds the rows that were staged since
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
    if (first?.kind === 'write' && first.schema.id === 0)
      steps.push({ kind: 'write', schema: first.schema, data: [], changelog: [] });
  }

  /** Has the held steps published in one snapshot. The tags among them follow, since they need its schemas. */
  publishHeld(): void {
    const held = this.#held ?? [];
    const joined = held.filter((step) => step.kind === 'write' || step.kind === 'empty');
    this.#held = undefined;
    this.#steps.push(
      ...joined.map((step, index) => ({ ...step, joinsNext: index < joined.length - 1 })),
      ...held.filter(({ kind }) => kind === 'tag'),
    );
  }

  /** Tags the table as readers see it, which is without the held steps of a running resync. */
  tag(cause: TagCause): void {
    // The rows that `hold(true)` has held back belong to the old table, so the tag must have them.
    while (this.#held?.[0]?.kind === 'write' && this.#held[0].data.length > 0)
      this.#steps.push({ ...(this.#held.shift() as WriteStep), joinsNext: false });
    const hasFiles = this.hasFiles || this.#held?.some(({ kind }) => kind === 'empty');
    // Nobody could read the tag of a damaged table, and nothing would expire while it is there.
    if (hasFiles && !this.#damage) this.#steps.push({ kind: 'tag', cause, atMs: Date.now() });
  }

  /** Tags the rows that were logged during a resync, which no snapshot has. Call it only while steps are held. */
  async tagLogged(cause: TagCause, batches: AsyncIterable<ChangeBatch>): Promise<void> {
    const logged: WriteStep = { kind: 'write', schema: this.schema!, data: [], changelog: [] };
    for await (const batch of batches) addFiles(logged, await this.#writeFiles(batch, false));
    this.#held!.push({ kind: 'tag', cause, atMs: Date.now(), logged });
  }

  /** Puts the coming files into a step of their own, which `undoStep` can take back. Call it only while steps are held. */
  beginStep(): void {
    this.#held!.push({ kind: 'write', schema: this.schema!, data: [], changelog: [] });
  }

  undoStep(): void {
    if (this.#held!.at(-1)?.kind === 'write') this.release(this.fileKeysOf(this.#held!.pop()!));
    this.beginStep();
  }

  get layout(): TableLayout {
    return this.table.layoutOf(this.schema!);
  }

  /** The schema to build the next one on. Another engine may have added to it. */
  async newestSchema(): Promise<StoredSchema | undefined> {
    const { schema } = this;
    const steps = this.#unpublished();
    // While a change of ours is unpublished, the lake's newest schema may be an earlier one of our own.
    if (!schema || steps.some((step) => step.kind !== 'write' || step.schema !== schema)) return schema;
    return (await this.table.schemaAfter?.(schema)) ?? schema;
  }

  setSchema(schema: StoredSchema): void {
    if (this.schema === schema) return;
    this.schema = schema;
    this.#writeStep();
  }

  /** Keeps the table's files from expiring while `work` reads them. */
  async withPinnedSnapshots<Result>(work: () => Promise<Result>): Promise<Result> {
    const unpin = await this.table.pinSnapshots?.();
    return work().finally(unpin);
  }

  readonly fileKeysOf = (step: Step): string[] => fileKeysOf(this.table, step);

  /** Stages a data file for each shard that has changes. The batch has the schema's fields, and at least one row. */
  async write(batch: ChangeBatch, isChange = true): Promise<void> {
    if (this.#damage && !this.#held) throw this.#damage;
    const files = await this.#writeFiles(batch, isChange);
    // The files are added together, since a checkpoint can come while a resync writes.
    addFiles(this.#writeStep(), files);
    this.hasFiles = true;
  }

  /** See `EmptyStep` for `abandonsFiles`. */
  empty(abandonsFiles = false): void {
    if (!this.hasFiles) return;
    // Held rows would be published together with their removal, so only their changelog is of use.
    for (const step of this.#held ?? [])
      if (step.kind === 'write')
        this.release(this.fileKeysOf({ ...step, data: step.data.splice(0), changelog: [] }));
    (this.#held ?? this.#steps).push({
      kind: 'empty',
      abandonsFiles: abandonsFiles || this.#damage !== undefined,
    });
    [this.#damage, this.hasFiles] = [undefined, false];
  }

  /** Drops the table, and discards what was staged since the last checkpoint. */
  async drop(log: Logger): Promise<void> {
    await this.discard(log);
    const spare = { stem: this.#filePrefix, from: this.#fileCount };
    this.#steps = [{ kind: 'drop', createdAt: this.#createdAt, spare }];
    this.schema = this.#held = this.#damage = undefined;
    this.hasFiles = false;
  }

  hasWritten(key: string): boolean {
    return key.includes(this.#filePrefix);
  }

  /** Has these files deleted, once a checkpoint no longer names them. */
  release(keys: readonly string[]): void {
    this.#obsolete = this.#obsolete.concat(keys);
  }

  async storedRuns(): Promise<ShardRuns> {
    if (this.#damage) throw this.#damage;
    return storedRuns(this.table, this.schema!, () => this.table.latestSnapshot(), this.#unpublished());
  }

  /** Returns all that was staged since the last call. `blocks` are the keys of the resync's files that the checkpoint names. */
  take(
    checkpointId: number,
    blocks: readonly string[],
  ): Pick<StagedTable, 'steps' | 'obsolete'> & Pick<TableMemory, 'held'> {
    const [steps, obsolete] = [this.#steps, this.#obsolete];
    [this.#steps, this.#obsolete] = [[], []];
    this.#forgetPublished();
    if (steps.length > 0) this.#checkpointed.push({ checkpointId, steps });
    for (const step of steps) {
      if (step.kind === 'drop') this.#createdAt = undefined;
      if (step.kind === 'write') this.#createdAt ??= step.schema.timeMillis;
    }
    const held = this.#held?.map(copyOf);
    const files = [...steps, ...(held ?? [])].flatMap(this.fileKeysOf);
    for (const key of [...files, ...blocks, ...obsolete]) this.#uncheckpointedFiles.delete(key);
    return { steps, obsolete, held };
  }

  /** Deletes the files that no checkpoint has been told of. */
  async discard(log: Logger): Promise<void> {
    await deleteUnneeded(this.table.store, this.#uncheckpointedFiles, log);
    this.#uncheckpointedFiles.clear();
  }

  #writeFiles(batch: ChangeBatch, isChange: boolean): ReturnType<SinkTable['writeFiles']> {
    const firstSequence = this.nextSequence;
    this.nextSequence += batch.length;
    const withChangelog = isChange && this.layout.writesChangelog;
    return this.table.writeFiles(batch, {
      schema: this.schema!,
      firstSequence,
      withChangelog,
      staged: () => stagedRowsOf(this.#unpublished()),
      newKey: this.#newKey,
    });
  }

  #unpublished(): Step[] {
    this.#forgetPublished();
    return [...this.#checkpointed.flatMap(({ steps }) => steps), ...this.#steps, ...(this.#held ?? [])];
  }

  #numberAfter(file: unknown): void {
    this.nextSequence = Math.max(this.nextSequence, this.table.lastSequenceOf(file) + 1);
  }

  #forgetPublished(): void {
    const published = this.published();
    this.#checkpointed = this.#checkpointed.filter(({ checkpointId }) => checkpointId > published);
  }

  #writeStep(): WriteStep {
    const steps = this.#held ?? this.#steps;
    const last = steps.at(-1);
    if (last?.kind === 'write' && last.schema === this.schema) return last;
    const step: WriteStep = { kind: 'write', schema: this.schema!, data: [], changelog: [] };
    steps.push(step);
    return step;
  }

  readonly #newKey = (folder: string, kind: string, extension: string): string => {
    const key = `${folder}/${kind}-${this.#filePrefix}-${this.#fileCount++}${extension}`;
    this.#uncheckpointedFiles.add(key);
    return key;
  };
}

/** The keys of the files that a step adds. */
export function fileKeysOf(table: SinkTable, step: Step): string[] {
  const write = step.kind === 'tag' ? step.logged : step;
  if (write?.kind !== 'write') return [];
  return [...write.data, ...write.changelog].map((file) => table.keyOf(file, write.schema));
}

function addFiles(step: WriteStep, files: readonly { data: unknown; changelog?: unknown }[]): void {
  for (const { data, changelog } of files) {
    step.data.push(data);
    if (changelog) step.changelog.push(changelog);
  }
}

/** The lists of a step grow, and a checkpoint must keep them as they were. */
function copyOf(step: Step): Step {
  return step.kind === 'write' ? { ...step, data: [...step.data], changelog: [...step.changelog] } : step;
}

/**
 * The rows that a table has after a snapshot and then some steps. The snapshot may have the first of those steps
 * already: a row that is there twice has one sequence number, and counts once.
 */
export async function storedRuns(
  table: SinkTable,
  schema: StoredSchema,
  snapshot: () => Promise<TableSnapshot | undefined>,
  steps: readonly Step[],
): Promise<ShardRuns> {
  const { writes, replacesAll } = stagedRowsOf(steps);
  return table.storedRuns(schema, replacesAll ? undefined : await snapshot(), writes);
}

function stagedRowsOf(steps: readonly Step[]): StagedRows {
  const restart = steps.findLastIndex(({ kind }) => kind === 'empty' || kind === 'drop');
  return {
    writes: steps.slice(restart + 1).filter((step) => step.kind === 'write'),
    replacesAll: restart >= 0,
  };
}

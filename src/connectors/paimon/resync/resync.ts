import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { blockKeysOf, type SavedResync } from '../commit/messages.ts';
import { withLease } from '../format/consumers.ts';
import type { TableStage } from '../write/table-stage.ts';
import { differences } from './difference.ts';
import { type Mended, Mender, type Mending } from './mender.ts';
import { ShardRuns, Spool } from './spool.ts';

/**
 * Makes a table that has rows equal to a new copy of its source:
 *
 * 1. The copy and all logged changes go to a spool, and the table stays as it is.
 * 2. The spool is compared with the table's own files, and the difference is written as ordinary changes. That
 *    runs behind the flow of records. The table's later changes wait in a backlog.
 * 3. The backlog is written.
 *
 * A checkpoint can come at any time. After a crash, step 2 starts again and finds what is left of the difference.
 */
export class Resync {
  /** DDL has removed rows, and that is withheld. */
  keepsMissing: boolean;
  /** The copy is of some of the merged tables, so a row that it lacks stays. */
  isPartial: boolean;
  readonly #spool: Spool;
  readonly #copyStart: number;
  #backlog: readonly string[] | undefined;
  readonly #stop = new AbortController();
  #comparing: Promise<void> | undefined;
  #outcome: { readonly mended: Mended } | { readonly error: unknown } | undefined;

  constructor(
    private readonly stage: TableStage,
    saved?: SavedResync,
  ) {
    this.#spool = new Spool(stage.blocks, saved?.copy);
    this.#backlog = saved?.backlog;
    this.#copyStart = saved?.copyStart ?? 0;
    this.keepsMissing = saved?.keepsMissing ?? false;
    this.isPartial = saved?.isPartial ?? false;
  }

  get saved(): SavedResync {
    return {
      copy: this.#spool.saved,
      copyStart: this.#copyStart,
      keepsMissing: this.keepsMissing,
      isPartial: this.isPartial,
      backlog: this.#backlog,
    };
  }

  get hasWholeCopy(): boolean {
    return this.#backlog !== undefined;
  }

  /** Whether `finish` would not have to wait. */
  get isCompared(): boolean {
    return this.#outcome !== undefined;
  }

  async add(rows: ChangeBatch): Promise<void> {
    if (!this.#backlog) return this.#spool.add(rows, this.stage.settings);
    this.#backlog = [...this.#backlog, await this.stage.blocks.save({ rows, sequences: new Float64Array() })];
  }

  /** Starts step 2, unless it has started. The promise resolves when that is over, however it went. */
  compare(mending: Mending): Promise<void> {
    this.#backlog ??= [];
    return (this.#comparing ??= withLease(this.stage.folder, () => this.#writeDifference(mending)).then(
      (mended) => void (this.#outcome = { mended }),
      (error: unknown) => void (this.#outcome = { error }),
    ));
  }

  async finish(mending: Mending): Promise<Mended> {
    await this.compare(mending);
    if ('error' in this.#outcome!) throw this.#outcome.error;
    for (const key of this.#backlog!)
      await this.stage.write((await this.stage.blocks.load(key, mending.target)).rows);
    this.#releaseFiles();
    return this.#outcome!.mended;
  }

  /** The resync for a copy that starts over. It has what this one has heard of rows that the new copy may lack. */
  async restart(target: TargetSchema): Promise<Resync> {
    const { stage } = this;
    this.#stop.abort();
    await this.#comparing;
    for (const key of this.#backlog ?? [])
      await this.#spool.add((await stage.blocks.load(key, target)).rows, stage.settings);
    stage.release(this.#backlog ?? []);
    return new Resync(stage, {
      ...this.saved,
      copyStart: this.#spool.nextSequence,
      isPartial: false,
      backlog: undefined,
    });
  }

  /** What was written of the difference stays. */
  async abandon(): Promise<void> {
    this.#stop.abort();
    await this.#comparing;
    this.#releaseFiles();
  }

  #releaseFiles(): void {
    this.stage.release(blockKeysOf(this.saved));
  }

  async #writeDifference(mending: Mending): Promise<Mended> {
    const { stage } = this;
    const { target, kept } = mending;
    const mender = new Mender(stage, mending, this.keepsMissing);
    const comparison = {
      target,
      likeness: mender.likeness,
      isPartial: this.isPartial,
      stored: await stage.storedRuns(),
      wanted: this.#spool.addTo(new ShardRuns(), target),
      copyStart: this.#copyStart,
      marked: kept,
      signal: this.#stop.signal,
    };
    for await (const difference of differences(comparison)) await mender.mend(difference);
    return mender.finish();
  }
}

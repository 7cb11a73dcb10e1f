import type { Feeds } from '../../../cdc/cast.ts';
import { ChangeBatch, DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE } from '../../../cdc/change-batch.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import type { SavedResync } from '../commit/messages.ts';
import type { TableStage } from '../write/table-stage.ts';
import { type Difference, differences } from './difference.ts';
import { BucketRuns, Spool } from './spool.ts';

const WRITE_BYTES = 32 * 2 ** 20;

export interface Mending {
  readonly target: TargetSchema;
  readonly feeds: Feeds;
  /** Stored rows below this sequence number stay, even if the copy lacks them. */
  readonly keptBelow: number;
}

export interface Mended {
  added: number;
  changed: number;
  removed: number;
}

/**
 * Makes a table that has rows equal to a new copy of its source:
 *
 * 1. The copy goes to a spool, and the table stays as it is.
 * 2. The spool is compared with the table's own files, and the difference is written as ordinary changes. That
 *    runs behind the flow of records. The table's later changes wait in a backlog.
 * 3. The backlog is written.
 *
 * A checkpoint can come at any time. After a crash, step 2 starts again and finds what is left of the difference.
 */
export class Resync {
  readonly #spool: Spool;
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
  }

  get saved(): SavedResync {
    return { copy: this.#spool.saved, backlog: this.#backlog };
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
    return (this.#comparing ??= this.#writeDifference(mending).then(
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

  /** What was written of the difference stays. */
  async abandon(): Promise<void> {
    this.#stop.abort();
    await this.#comparing;
    this.#releaseFiles();
  }

  #releaseFiles(): void {
    this.stage.release([...this.#spool.saved.map(({ key }) => key), ...(this.#backlog ?? [])]);
  }

  async #writeDifference({ target, feeds, keptBelow }: Mending): Promise<Mended> {
    const { stage } = this;
    const mended = { added: 0, changed: 0, removed: 0 };
    const changes = new ChangeBatch(target);
    const [stored, wanted] = [await stage.storedRuns(target), this.#spool.addTo(new BucketRuns(), target)];
    const { signal } = this.#stop;
    for await (const difference of differences({
      target,
      feeds,
      stored,
      wanted,
      scratch: stage.blocks,
      signal,
    })) {
      if (!difference.wanted && difference.stored!.sequence < keptBelow) continue;
      mended[addChange(changes, difference, feeds)]++;
      if (changes.byteSize < WRITE_BYTES) continue;
      await stage.write(changes);
      changes.clear();
    }
    if (changes.length > 0) await stage.write(changes);
    return mended;
  }
}

/** A field that the source does not feed keeps its value. */
function addChange(changes: ChangeBatch, { stored, wanted }: Difference, feeds: Feeds): keyof Mended {
  if (!stored || !wanted) {
    const { rows, index } = (stored ?? wanted)!;
    changes.appendRow(rows, index, stored ? DELETE : INSERT);
    return stored ? 'removed' : 'added';
  }
  changes.appendRow(stored.rows, stored.index, UPDATE_BEFORE);
  changes.kinds.pushWord(UPDATE_AFTER);
  changes.columns.forEach((column, field) => {
    const { rows, index } = feeds[field]! < 0 ? stored : wanted;
    column.appendRow(rows.columns[field]!, index);
  });
  return 'changed';
}

import { isDeepStrictEqual } from 'node:util';
import { formatCount } from '../../../base/format.ts';
import { type Logger, onceEach } from '../../../base/log.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { lossOf } from '../../../cdc/loss.ts';
import { displayName, type TableName, type TableSchema, type TableTraits } from '../../../cdc/schema.ts';
import type { SchemaPolicy } from '../../../cdc/schema-policy.ts';
import {
  type CopyCause,
  type Definition,
  isForced,
  type Notice,
  type TableEvent,
} from '../../../cdc/table-event.ts';
import { feedsOf, hasVolatileKey } from '../../../cdc/target-schema.ts';
import { Verdicts } from '../../../cdc/verdicts.ts';
import { blockKeysOf, NO_MEMORY, type StagedTable, type TableMemory } from '../commit/messages.ts';
import { withKept } from '../resync/kept-rows.ts';
import type { Mending } from '../resync/mender.ts';
import { Resync } from '../resync/resync.ts';
import { planTable, type TableWishes } from '../table-plan.ts';
import { targetOf } from '../table-schema.ts';
import { RowBuffer } from './row-buffer.ts';
import type { StageTools, TableStage } from './table-stage.ts';

export interface WriterTools extends StageTools, TableWishes {
  readonly policy: SchemaPolicy;
  readonly log: Logger;
}

/** Follows the rows and events of one table. */
export class TableWriter {
  #memory: TableMemory;
  #resync: Resync | undefined;
  /** Undefined until the table is defined. */
  #buffer: RowBuffer | undefined;
  #defined: TableSchema | undefined;
  readonly #warn = onceEach((message) => this.tools.log.warn(`${displayName(this.name)}: ${message}`));

  /** `saved` is what the last checkpoint holds, and `adopts` what the next one has to. */
  constructor(
    private readonly name: TableName,
    private readonly stage: TableStage,
    private readonly tools: WriterTools,
    private saved: TableMemory | undefined,
    private adopts: number | undefined,
  ) {
    const memory = (this.#memory = saved ?? NO_MEMORY);
    this.#resync = memory.resync && new Resync(stage, memory.resync);
    // Compaction drops deleted rows, and with them the highest numbers.
    const marks = [memory.kept.at(-1)?.[1] ?? 0, ...memory.unfilledBelow.values()];
    stage.nextSequence = Math.max(stage.nextSequence, ...marks);
  }

  get bufferedBytes(): number {
    return this.#buffer?.rows.byteSize ?? 0;
  }

  /** Whether `append` can take the batch, without a definition before it. */
  expects({ schema }: ChangeBatch): boolean {
    return this.#buffer !== undefined && schema === this.#defined;
  }

  append(batch: ChangeBatch): void {
    // A table that is filled from nothing gets those rows with the copy.
    if (batch.role !== 'ahead' || this.#resync) this.#buffer!.append(batch);
  }

  async handle(event: TableEvent): Promise<void> {
    const verdicts = new Verdicts(this.tools.policy, event, isForced(event));
    await this.flush();
    if (event.kind === 'define') await this.#define(event, verdicts);
    else if (this.stage.schema) await this.#notice(event, verdicts);
    if (verdicts.applied.length > 0) this.#inform(`applying to Paimon: ${verdicts.applied.join('; ')}.`);
    for (const message of verdicts.withheld) this.#warn(message);
    if (this.#resync?.hasWholeCopy) void this.#resync.compare(this.#mending());
  }

  /** The buffer keeps its memory. */
  async flush(): Promise<void> {
    const rows = this.#buffer?.rows;
    if (this.#resync?.isCompared) await this.#finishResync();
    if (!rows?.length) return;
    await (this.#resync ? this.#resync.add(rows) : this.stage.write(rows));
    rows.clear();
  }

  /** Like `flush`, but `append` may be called before it is over. Undefined if the table cannot do that now. */
  flushBehind(): Promise<void> | undefined {
    return this.#resync ? undefined : this.stage.write(this.#buffer!.take());
  }

  shrink(): void {
    this.#buffer?.shrink();
  }

  /** Resolves when the next flush has nothing to wait for. */
  async settle(): Promise<void> {
    if (this.#resync?.hasWholeCopy) await this.#resync.compare(this.#mending());
  }

  /** Hands over all that was flushed since the last call. Undefined if there is nothing to commit. */
  takeStaged(checkpointId: number): StagedTable | undefined {
    const resync = this.#resync?.saved;
    const memory = this.stage.schema && { ...this.#memory, resync };
    const { steps, obsolete } = this.stage.take(checkpointId, blockKeysOf(resync));
    const { name, saved, adopts } = this;
    [this.saved, this.adopts] = [memory, undefined];
    const isIdle =
      steps.length + obsolete.length === 0 && adopts === undefined && isDeepStrictEqual(memory, saved);
    return isIdle ? undefined : { name, adopts, steps, memory, obsolete };
  }

  async close(): Promise<void> {
    await this.#abandonResync();
    await this.stage.discard();
  }

  async #define(definition: Definition, verdicts: Verdicts): Promise<void> {
    const { stage } = this;
    const { table, copy, statement } = definition;
    const isWhole = copy !== undefined && !copy.isPartial;
    if (isWhole) await this.#interruptResync(copy.takesOver || copy.releasesKept);
    else if ((statement || copy) && this.#resync?.hasWholeCopy) await this.#finishResync();
    const existing = await stage.newestSchema();
    // Only a copy of every row lets stored values go.
    const planned = isWhole ? definition : { ...definition, copy: undefined };
    const plan = planTable(existing, this.#memory.source, planned, this.tools, verdicts);
    const hasKeptRows = this.#memory.kept.length > 0 || this.#keepsUnsent || copy?.lostBy === 'selection';
    const loss =
      existing && stage.hasFiles && lossOf(targetOf(table, existing), plan, plan.source, hasKeptRows);
    if (loss) this.#warn(`this change cannot keep ${loss}. Its earlier snapshots still have them.`);
    if (plan.rebuilt) {
      if (stage.hasFiles)
        this.#inform(
          'its key has changed, so the Paimon table is emptied, gets its new schema and is filled again.',
        );
      await this.#empty();
    }
    if (existing) stage.setSchema(existing);
    stage.setSchema(plan.schema);
    const unfilled = plan.unfilled.map((id) => [id, stage.nextSequence] as const);
    this.#remember({
      source: plan.source,
      followed: true,
      unfilledBelow: new Map([...this.#memory.unfilledBelow, ...unfilled]),
    });
    this.#buffer = new RowBuffer(plan.source, plan.target, plan.schema.partitionKeys, this.#warn);
    this.#defined = table;
    if (copy) this.#beginCopy(copy, verdicts);
    const isUnremarked = verdicts.applied.length + verdicts.withheld.length === 0;
    if (copy?.reason && statement && existing && isUnremarked)
      verdicts.require('match the rows that MySQL has now');
  }

  #beginCopy(
    { lostRows, lostBy, takesOver, releasesKept, isPartial = false }: CopyCause,
    verdicts: Verdicts,
  ): void {
    const mirrors = takesOver && !this.#traits.isMerged && !verdicts.policy.withholder('truncate.table');
    if (mirrors || releasesKept) this.#remember({ kept: [] });
    this.#remember({ complete: false });
    if (this.stage.hasFiles) this.#resync ??= Object.assign(new Resync(this.stage), { isPartial });
    const kind = lostBy === 'drop' ? 'drop.table' : 'truncate.table';
    const keeps =
      lostRows &&
      (lostBy === 'selection' ||
        !verdicts.allow(kind, 'remove the rows that MySQL has dropped', 'They stay in Paimon.'));
    if (keeps && this.#resync) this.#resync.keepsMissing = true;
  }

  get #traits(): TableTraits {
    const { source } = this.#memory;
    return { ...source?.traits, ...(source && hasVolatileKey(source) && { keepsRows: true }) };
  }

  /** Whether rows stay that a copy does not bring. */
  get #keepsUnsent(): boolean {
    return this.#resync?.keepsMissing === true || this.#traits.keepsRows === true;
  }

  async #notice({ kind }: Notice, verdicts: Verdicts): Promise<void> {
    if (kind === 'pause') {
      await this.#interruptResync();
      return this.#remember({ complete: false });
    }
    if (kind === 'copied') {
      if (!this.#resync) return this.#remember({ complete: true });
      this.#inform('comparing the new copy with the Paimon table.');
      return void this.#resync.compare(this.#mending());
    }
    const stay =
      this.#memory.complete || this.#resync ? 'Its rows stay' : 'The rows that were copied by then stay';
    if (verdicts.allow(`${kind}.table`, `${kind} the table`, `${stay} in Paimon.`)) {
      await (kind === 'drop' ? this.#drop() : this.#empty());
      return this.#remember({ complete: true });
    }
    if (this.#resync) {
      // It ends as a copy of no rows.
      this.#resync = await this.#resync.restart(this.#mending().target);
      this.#resync.keepsMissing = true;
      await this.#finishResync();
    }
    this.#keep(0, this.stage.nextSequence);
    this.#remember({ complete: true, followed: kind !== 'drop' });
  }

  async #drop(): Promise<void> {
    await this.#abandonResync();
    await this.stage.drop();
    [this.#memory, this.#buffer] = [NO_MEMORY, undefined];
  }

  /** Readers of the changelog pass over the snapshot that empties a table, so they get each row's deletion first. */
  async #empty(): Promise<void> {
    const { stage } = this;
    await this.#abandonResync();
    this.#remember({ kept: [], unfilledBelow: new Map() });
    if (stage.hasFiles && stage.settings.writesChangelog)
      await new Resync(stage).finish({ ...this.#mending(), traits: {} });
    stage.empty();
  }

  readonly #keep = (from: number, to: number): void =>
    this.#remember({ kept: from < to ? withKept(this.#memory.kept, from, to) : this.#memory.kept });

  /** What it has spooled matters only if rows may be kept that the next copy will not show. */
  async #interruptResync(forgets = false): Promise<void> {
    const { policy } = this.tools;
    const mayKeep =
      policy.withholder('truncate.table') ?? policy.withholder('drop.table') ?? this.#keepsUnsent;
    if (forgets || !mayKeep) await this.#abandonResync();
    this.#resync = await this.#resync?.restart(this.#mending().target);
  }

  async #finishResync(): Promise<void> {
    if (!this.#resync) return;
    const { added, changed, removed } = await this.#resync.finish(this.#mending());
    this.#remember({ complete: true, ...(!this.#resync.isPartial && { unfilledBelow: new Map() }) });
    this.#resync = undefined;
    this.#inform(
      `resync done: ${formatCount(changed, 'row')} changed, ${added} added and ${removed} removed.`,
    );
  }

  async #abandonResync(): Promise<void> {
    await this.#resync?.abandon();
    this.#resync = undefined;
  }

  #mending(): Mending {
    const target = this.#buffer?.target ?? targetOf(this.name, this.stage.schema!);
    const { source = target, kept } = this.#memory;
    return { target, feeds: feedsOf(target, source), traits: this.#traits, kept, keep: this.#keep };
  }

  #remember(news: Partial<TableMemory>): void {
    this.#memory = { ...this.#memory, ...news };
  }

  #inform(message: string): void {
    this.tools.log.info(`${displayName(this.name)}: ${message}`);
  }
}

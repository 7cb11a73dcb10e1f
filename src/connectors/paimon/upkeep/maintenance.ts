import { onceEach } from '../../../base/log.ts';
import type { KeyCacheBudget } from '../../../lake/key-lookup.ts';
import type { TableMaintenance } from '../../../lake/upkeep.ts';
import { displayName, type TableName, type TableSchema } from '../../../table/schema.ts';
import { HashIndexes } from '../buckets/hash-indexes.ts';
import type { Step } from '../commit/messages.ts';
import type { Author } from '../destination.ts';
import { pruneConsumers } from '../format/consumers.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { settingsOf } from '../table-settings.ts';
import { Threads } from '../threads/tasks.ts';
import { Compactor } from './compactor.ts';
import { Expiry } from './expiry.ts';
import { sweep } from './sweep.ts';

export class PaimonMaintenance implements TableMaintenance {
  stallAboveRuns = Infinity;
  readonly compactor: Compactor;
  readonly hashIndexes = new HashIndexes();
  readonly #expiry: Expiry;

  constructor(
    private readonly folder: TableFolder,
    private readonly author: Author,
    budget: KeyCacheBudget,
  ) {
    const { commitUser, log, workerPool } = author;
    const warn = onceEach((message) => log.warn(`${displayName(folder.name)}: ${message}`));
    // Compactions get a commit user of their own, because the writer's newest snapshot must be its last commit.
    this.compactor = new Compactor(folder, `${commitUser}-compaction`, log, new Threads(workerPool), budget);
    this.#expiry = new Expiry(folder, warn, log, commitUser);
  }

  get name(): TableName {
    return this.folder.name;
  }

  get mostRuns(): number {
    return this.compactor.mostRuns;
  }

  commit<T>(steps: readonly Step[], publish: () => Promise<T>): Promise<T> {
    if (steps.some(({ kind }) => kind === 'tag')) this.#expiry.noteNewTag();
    return this.compactor.lock(async () => {
      const result = await publish();
      this.compactor.noteAdded(steps.flatMap((step) => (step.kind === 'write' ? step.data : [])));
      return result;
    });
  }

  /** Expiry comes first, because it frees the room that a compaction needs. */
  async turn(source: TableSchema | undefined, signal: AbortSignal): Promise<'absent' | 'due' | 'idle'> {
    const schema = await this.folder.latestSchema();
    if (!schema) return 'absent';
    const settings = settingsOf(this.folder, this.author.properties.for(source), schema);
    this.stallAboveRuns =
      settings.writeOnly || schema.primaryKeys.length === 0 ? Infinity : settings.stallAboveRuns;
    if (settings.writeOnly) return 'idle';
    // Another engine may have left files at level 0.
    await this.compactor.lock(() => this.compactor.lookUp(settings));
    const hasMoreToExpire = (await this.#expiry.run(settings.retention)) === settings.retention.perPass;
    return (await this.compactor.round(settings, signal)) !== 'idle' || hasMoreToExpire ? 'due' : 'idle';
  }

  async sweep(beforeMs: number, isSpared: (key: string) => boolean): Promise<number> {
    await pruneConsumers(this.folder, this.author.log);
    return sweep(this.folder, beforeMs, isSpared, this.author.log);
  }
}

import { checkName } from '../../base/names.ts';
import { writeCheckpointRecord } from '../../lake/checkpoint-record.ts';
import { LakeCommitter } from '../../lake/committer.ts';
import { KeyCacheBudget } from '../../lake/key-lookup.ts';
import { perAttempt } from '../../lake/per-attempt.ts';
import { Upkeep } from '../../lake/upkeep.ts';
import type { WritableTables } from '../../replication/contracts/table-sink.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import { type TableName, type TableSchema } from '../../table/schema.ts';
import { TableCommit } from './commit/table-commit.ts';
import type { Author, Destination } from './destination.ts';
import type { ManifestEntry } from './format/manifests.ts';
import type { SchemaFile } from './format/metadata.ts';
import { PaimonTable } from './table.ts';
import { PaimonMaintenance } from './upkeep/maintenance.ts';

/** The tables that a pipeline or `paimon.write` writes to. */
export class PaimonTables implements WritableTables<SchemaFile, ManifestEntry> {
  readonly name = 'Paimon';
  readonly usesWorkers = true;
  #destination: Destination | undefined;
  readonly upkeep = perAttempt((context) => {
    const author = this.#authorOf(context);
    const budget = new KeyCacheBudget();
    return new Upkeep(context.log, (name) => new PaimonMaintenance(author.folderOf(name), author, budget));
  });

  /** `open` is called at the first use, so that a check can report its refusals beside others. */
  constructor(private readonly open: () => Destination) {}

  get bufferBytes(): number {
    return this.destination.properties.writeBufferBytes;
  }

  table(name: TableName, source?: TableSchema, context?: SinkContext): PaimonTable {
    return new PaimonTable(name, this.destination, source, context);
  }

  openCommitter(
    context: SinkContext,
    isAskedFor?: (name: TableName) => Promise<boolean>,
  ): LakeCommitter<SchemaFile, ManifestEntry> {
    const [author, upkeep] = [this.#authorOf(context), this.upkeep(context)];
    return new LakeCommitter(
      {
        publish(table, mark, receipt) {
          const properties = author.properties.for(table.memory?.source);
          const { maintenance } = upkeep.of(table.name);
          return new TableCommit(maintenance, { ...author, properties }, mark, receipt).run(table);
        },
        afterCheckpoint: async (checkpoint, receipts) =>
          author.store && writeCheckpointRecord(author.store, context, checkpoint, receipts),
      },
      upkeep,
      isAskedFor,
    );
  }

  protected get destination(): Destination {
    return (this.#destination ??= this.open());
  }

  #authorOf({ job, stateId, log, workerPool }: SinkContext): Author {
    const { commitUserPrefix = 'tailrace' } = this.destination;
    checkName(commitUserPrefix, 'The Paimon commit user');
    const commitUser = `${commitUserPrefix}-${stateId}`;
    return { ...this.destination, job, stateId, log, workerPool, commitUser };
  }
}

import { checkName } from '../../base/names.ts';
import type { WritableTables } from '../../replication/contracts/table-sink.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import type { TableName, TableSchema } from '../../table/schema.ts';
import type { Author } from './commit/author.ts';
import { PaimonCommitter } from './committer.ts';
import type { ManifestEntry } from './format/manifests.ts';
import type { SchemaFile } from './format/metadata.ts';
import type { TableProperties } from './options.ts';
import type { PartitionKeys } from './partition-key.ts';
import { PaimonTable } from './table.js';
import { Threads } from './threads/threads.ts';
import { Upkeep } from './upkeep/upkeep.ts';
import type { Catalog } from './warehouse.ts';

/** Where a change stream goes. */
export interface Destination {
  readonly catalog: Catalog;
  readonly properties: TableProperties;
  readonly partitionKeys: PartitionKeys;
  /** What `commitUser` starts with. The id of the state follows. */
  readonly commitUserPrefix?: string;
  /** Ends a message: how to go on with a table that is not as the state left it. */
  readonly takeOver: string;
}

/** The tables that a pipeline or `paimon.write` writes to. */
export class PaimonTables implements WritableTables<SchemaFile, ManifestEntry> {
  readonly name = 'Paimon';
  readonly usesWorkers = true;
  #destination: Destination | undefined;
  /** The committer and the writer of one attempt share it. */
  readonly #upkeeps = new Map<string, { attempt: number; upkeep: Upkeep }>();

  /** `open` is called at the first use, so that a check can report its refusals beside others. */
  constructor(private readonly open: () => Destination) {}

  get bufferBytes(): number {
    return this.destination.properties.writeBufferBytes;
  }

  table(name: TableName, source?: TableSchema, context?: SinkContext): PaimonTable {
    const tools = { ...this.destination, threads: new Threads(context?.workerPool) };
    return new PaimonTable(name, tools.catalog.folderOf(name), tools, source);
  }

  openCommitter(context: SinkContext, isAskedFor?: (name: TableName) => Promise<boolean>): PaimonCommitter {
    const { catalog } = this.destination;
    return new PaimonCommitter(
      catalog,
      this.#authorOf(context),
      this.upkeep(context),
      context.job,
      isAskedFor,
    );
  }

  upkeep(context: SinkContext): Upkeep {
    const { stateId, id, attempt, workerPool } = context;
    const key = `${stateId}/${id}`;
    if (this.#upkeeps.get(key)?.attempt !== attempt) {
      const tools = { ...this.#authorOf(context), threads: new Threads(workerPool) };
      this.#upkeeps.set(key, { attempt, upkeep: new Upkeep(this.destination.catalog, tools) });
    }
    return this.#upkeeps.get(key)!.upkeep;
  }

  protected get destination(): Destination {
    return (this.#destination ??= this.open());
  }

  #authorOf({ stateId, log }: SinkContext): Author {
    const { properties, takeOver, commitUserPrefix = 'tailrace' } = this.destination;
    checkName(commitUserPrefix, 'The Paimon commit user');
    return { stateId, log, takeOver, properties, commitUser: `${commitUserPrefix}-${stateId}` };
  }
}

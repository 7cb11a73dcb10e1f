import { checkName } from '../../base/names.ts';
import { SchemaPolicy } from '../../cdc/schema-policy.ts';
import type { TableName } from '../../cdc/schema.ts';
import type { ChangeEvent } from '../../cdc/table-event.ts';
import type { Sink, SinkContext } from '../../runtime/contracts/sink.ts';
import type { S3Options } from '../../storage/open-store.ts';
import { PaimonCommitter } from './commit/committer.ts';
import type { Receipt, Staged } from './commit/messages.ts';
import type { Author } from './commit/table-commit.ts';
import { TableProperties } from './options.ts';
import type { PartitionKeys } from './partition-key.ts';
import { Threads } from './threads/threads.ts';
import { Upkeep } from './upkeep/upkeep.ts';
import { type Catalog, Warehouse } from './warehouse.ts';
import { PaimonWriter } from './write/writer.ts';

export const TAKE_OVER = 'to make it equal to the source again, run with --resync.';

export interface PaimonSinkOptions {
  /** The folder of a filesystem catalog. */
  readonly warehouse: string;
  /** How to reach a warehouse at `s3://`. */
  readonly s3?: S3Options;
  /** Paimon's table options, for every table. */
  readonly tableProperties: ReadonlyMap<string, string>;
  /** What `commitUser` starts with. The id of the state follows. */
  readonly commitUserPrefix?: string;
  readonly schemaPolicy?: SchemaPolicy;
  readonly partitionKeys?: PartitionKeys;
  /** Whether the user has asked for a table to be read again, by a resync or a repair. */
  readonly isAskedFor?: (name: TableName) => Promise<boolean>;
}

/** Where a change stream goes, and the words in which its user is told of trouble. */
export interface Destination {
  readonly catalog: Catalog;
  readonly properties: TableProperties;
  /** Whether a table that the state has not written yet is taken as it is, whoever wrote it. */
  readonly adoptsTables: boolean;
  /** Ends a message: how to go on with a table that is not as the state left it. */
  readonly takeOver: string;
}

/** Writes each table of a change stream to the Paimon primary-key table of the same name. */
export function paimonSink(options: PaimonSinkOptions): Sink<ChangeEvent, Staged, Receipt> {
  const destination = {
    catalog: new Warehouse(options.warehouse, options.s3),
    properties: new TableProperties(options.tableProperties),
    adoptsTables: false,
    takeOver: TAKE_OVER,
  };
  return changeSink(destination, options);
}

/** The sink behind both pipelines and `paimon.write`. */
export function changeSink(
  { catalog, properties, adoptsTables, takeOver }: Destination,
  options: Pick<PaimonSinkOptions, 'commitUserPrefix' | 'schemaPolicy' | 'partitionKeys' | 'isAskedFor'>,
): Sink<ChangeEvent, Staged, Receipt> {
  const {
    commitUserPrefix = 'tailrace',
    schemaPolicy: policy = new SchemaPolicy(),
    partitionKeys = new Map(),
  } = options;
  checkName(commitUserPrefix, 'The Paimon commit user');
  const authorOf = ({ stateId, log }: SinkContext): Author => ({
    stateId,
    log,
    takeOver,
    properties,
    commitUser: `${commitUserPrefix}-${stateId}`,
  });
  const upkeeps = new Map<string, { attempt: number; upkeep: Upkeep }>();
  /** The committer and the writer of one attempt share it. */
  const upkeepOf = (context: SinkContext): Upkeep => {
    const { stateId, id, attempt, crew } = context;
    const key = `${stateId}/${id}`;
    if (upkeeps.get(key)?.attempt !== attempt) {
      const tools = { ...authorOf(context), threads: new Threads(crew) };
      upkeeps.set(key, { attempt, upkeep: new Upkeep(catalog, tools) });
    }
    return upkeeps.get(key)!.upkeep;
  };
  return {
    hasErrands: true,
    openCommitter: (context) =>
      new PaimonCommitter(catalog, authorOf(context), upkeepOf(context), context.job, options.isAskedFor),
    async openWriter(context) {
      const { stateId, log, published, receipt } = context;
      const upkeep = upkeepOf(context);
      const tools = { properties, partitionKeys, policy, log, published, threads: new Threads(context.crew) };
      return new PaimonWriter(catalog, tools, { stateId, takeOver, adoptsTables, receipt }, upkeep);
    },
  };
}

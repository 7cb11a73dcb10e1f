import { checkName } from '../../base/names.ts';
import { loadZstd } from '../../base/zstd.ts';
import { SchemaPolicy } from '../../cdc/schema-policy.ts';
import type { ChangeEvent } from '../../cdc/table-event.ts';
import type { Sink } from '../../runtime/sink.ts';
import type { S3Options } from '../../storage/open-store.ts';
import { PaimonCommitter } from './commit/committer.ts';
import type { Receipt, Staged } from './commit/messages.ts';
import { TableProperties } from './options.ts';
import { Warehouse } from './warehouse.ts';
import { PaimonWriter } from './write/writer.ts';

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
}

/** Writes each table of a change stream to the Paimon primary-key table of the same name. */
export function paimonSink(options: PaimonSinkOptions): Sink<ChangeEvent, Staged, Receipt> {
  const warehouse = new Warehouse(options.warehouse, options.s3);
  const properties = new TableProperties(options.tableProperties);
  const prefix = options.commitUserPrefix ?? 'tailrace';
  checkName(prefix, 'The Paimon commit user');
  return {
    async openWriter(context) {
      const { log, published } = context;
      const { compress } = await loadZstd();
      const policy = options.schemaPolicy ?? new SchemaPolicy();
      return new PaimonWriter(warehouse, { properties, policy, log, published, compress }, context);
    },
    openCommitter: (context) => new PaimonCommitter(warehouse, context, `${prefix}-${context.stateId}`),
  };
}

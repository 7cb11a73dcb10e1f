import { checkName } from '../../base/names.ts';
import { loadZstd } from '../../base/zstd.ts';
import type { ChangeBatch } from '../../cdc/change-batch.ts';
import type { Sink } from '../../runtime/sink.ts';
import { PaimonCommitter } from './commit/committer.ts';
import type { Receipt, Staged } from './commit/messages.ts';
import { TableProperties } from './options.ts';
import { Warehouse } from './warehouse.ts';
import { PaimonWriter } from './write/writer.ts';

export interface PaimonSinkOptions {
  /** The folder of a filesystem catalog. */
  readonly warehouse: string;
  /** Paimon's table options, for every table. */
  readonly tableProperties: ReadonlyMap<string, string>;
  /** What `commitUser` starts with. The id of the state follows. */
  readonly commitUserPrefix?: string;
}

/** Writes each table of a change stream to the Paimon primary-key table of the same name. */
export function paimonSink(options: PaimonSinkOptions): Sink<ChangeBatch, Staged, Receipt> {
  const warehouse = new Warehouse(options.warehouse);
  const properties = new TableProperties(options.tableProperties);
  const prefix = options.commitUserPrefix ?? 'tailrace';
  checkName(prefix, 'The Paimon commit user');
  return {
    openWriter: async (context) => new PaimonWriter(warehouse, properties, await loadZstd(), context),
    openCommitter: ({ stateId }) => new PaimonCommitter(warehouse, stateId, `${prefix}-${stateId}`),
  };
}

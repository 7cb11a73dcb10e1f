import { pathSegment } from '../../../base/names.ts';
import { tableId, tableNameOf } from '../../../cdc/schema.ts';
import type { Commit, SinkCommitter, SinkContext } from '../../../runtime/sink.ts';
import { jsonFile } from '../format/metadata.ts';
import type { Warehouse } from '../warehouse.ts';
import { History } from './history.ts';
import {
  checkVersion,
  type Receipt,
  type Staged,
  stagedTables,
  type TableReceipt,
  VERSION,
} from './messages.ts';
import { TableCommit } from './table-commit.ts';

/** The key, in the warehouse, of the file that says which snapshots belong to a job's last checkpoint. */
const momentKey = (job: string): string => `.tailrace/${pathSegment(job)}.json`;

/** Publishes what a checkpoint staged, table by table. Every step can be repeated after a crash. */
export class PaimonCommitter implements SinkCommitter<Staged, Receipt> {
  constructor(
    private readonly warehouse: Warehouse,
    private readonly context: SinkContext,
    private readonly commitUser: string,
  ) {}

  async commit({ checkpointId, staged, receipt }: Commit<Staged, Receipt>): Promise<Receipt> {
    checkVersion(receipt);
    const tables = new Map(receipt?.tables);
    const { stateId } = this.context;
    for (const part of staged) {
      const author = { stateId, commitUser: this.commitUser, identifier: checkpointId, token: part.token };
      for (const table of stagedTables(part)) {
        const id = tableId(table.name);
        const after = await new TableCommit(this.warehouse.folderOf(table.name), author, tables.get(id)).run(
          table,
        );
        if (after) tables.set(id, after);
        else tables.delete(id);
      }
    }
    await this.#recordMoment(checkpointId, tables);
    return { version: VERSION, tables };
  }

  /** It comes last, so every snapshot that it names is there. */
  async #recordMoment(checkpoint: number, receipts: Map<string, TableReceipt>): Promise<void> {
    const tables = [];
    for (const [id, receipt] of receipts) {
      if (receipt.memory?.followed === false) continue;
      const name = tableNameOf(id);
      const snapshot =
        receipt.snapshot ??
        (await History.read(this.warehouse.folderOf(name), this.context.stateId)).own?.id ??
        0;
      receipts.set(id, { ...receipt, snapshot });
      tables.push({ ...name, snapshot: snapshot || null, complete: receipt.memory?.complete ?? true });
    }
    await this.warehouse.store.write(
      momentKey(this.context.job),
      jsonFile({ version: 1, checkpoint, tables }),
    );
  }
}

import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { TableFolder } from '../../../../src/connectors/paimon/format/table-folder.ts';
import { sweep } from '../../../../src/connectors/paimon/upkeep/sweep.ts';
import { LocalStore } from '../../../../src/storage/local-store.ts';
import { batchOf, checkedWarehouse, folderOf, openSink, type Properties } from '../harness.ts';
import { tableChangelog, tableRows } from '../../../support/paimon.ts';
import { LEDGER, ledgerStep } from './ledger.mjs';

export const open = (table: string) => new TableFolder(new LocalStore(table));

export const retaining = (count: number) => ({
  'snapshot.num-retained.min': String(count),
  'snapshot.num-retained.max': String(count),
});

export const stepBatch = (step: number) => batchOf(LEDGER, ledgerStep(step).changes);

/** A sink for the ledger. `advance` commits its next steps, and lets upkeep finish after each. */
export async function ledgerSink(properties: Properties, warehouse = checkedWarehouse()) {
  const sink = await openSink(warehouse, { bucket: '2', 'changelog-producer': 'input', ...properties });
  const table = folderOf(warehouse, LEDGER);
  let steps = 0;
  const next = () => stepBatch(++steps);
  const advance = async (count: number) => {
    for (let left = count; left > 0; left--) {
      await sink.checkpoint(next());
      await sink.settle();
    }
  };
  return { ...sink, warehouse, table, folder: open(table), next, advance };
}

/**
 * Every snapshot has the rows after some step, and the changelog has each change since the first of them once.
 * Returns the last step.
 */
export async function expectWholeLedger(table: string) {
  const folder = open(table);
  const changes = await tableChangelog(table);
  let reached: number | undefined;
  for (const id of await folder.snapshotIds()) {
    const rows = (await tableRows(folder, id)).map(Object.values);
    const [step, isAppend] = [rows[0][1], (await folder.snapshot(id))!.commitKind === 'APPEND'];
    expect(rows).toEqual(ledgerStep(step).rows);
    if (reached !== undefined) expect(step).toBe(reached + Number(isAppend));
    const logged = changes
      .filter(({ snapshot }) => snapshot === id)
      .map(({ kind, row }) => [kind, row.id, row.step]);
    expect(logged).toEqual(isAppend ? ledgerStep(step).changes : []);
    reached = step;
  }
  return reached ?? 0;
}

/** The keys of a table's files that match. */
export const filesIn = (table: string, pattern = /./) =>
  fs
    .readdirSync(table, { recursive: true, encoding: 'utf8' })
    .filter((key) => pattern.test(key) && fs.statSync(path.join(table, key)).isFile())
    .sort();

/** Sweeps a table whatever the age of its files, and returns how many that took. */
export const orphanCount = (table: string) => sweep(open(table), Infinity, () => false);

export function makeOld(file: string, hours = 25) {
  const time = new Date(Date.now() - hours * 3_600_000);
  fs.utimesSync(file, time, time);
}

/** Stops each compaction before it writes a file, until `release`. Only compaction writes in pieces. */
export function holdCompactions() {
  let release!: () => void;
  let onHeld!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const held = new Promise<void>((resolve) => (onHeld = resolve));
  const { write } = LocalStore.prototype;
  const spy = vi.spyOn(LocalStore.prototype, 'write').mockImplementation(async function (
    this: LocalStore,
    key,
    content,
  ) {
    if (!(content instanceof Uint8Array)) await (onHeld(), released);
    return write.call(this, key, content);
  });
  onTestFinished(() => (release(), spy.mockRestore()));
  return { held, release };
}

import { expect, test, vi } from 'vitest';
import { TableFolder } from '../../../../src/connectors/paimon/format/table-folder.ts';
import { createTag } from '../../../../src/connectors/paimon/format/tags.ts';
import { Follower } from '../../../../src/connectors/paimon/read/follower.ts';
import { positionAt } from '../../../../src/connectors/paimon/read/position.ts';
import { PaimonPurge } from '../../../../src/connectors/paimon/upkeep/purge.ts';
import { AccessDenied } from '../../../../src/storage/clean-up.ts';
import { LocalStore } from '../../../../src/storage/local-store.ts';
import { tableRows } from '../../../support/paimon.ts';
import { recordingLog, tempFolder } from '../../../support/workspace.ts';
import { folderOf, item, openSink } from '../harness.ts';

const newContext = () => ({ log: recordingLog(), signal: new AbortController().signal, receipt: undefined });

async function rewrittenTable() {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse);
  for (const name of ['old', 'new']) await sink.checkpoint(item(1, name));
  await sink.close();
  const folder = new TableFolder(new LocalStore(folderOf(warehouse)));
  const [purge, context] = [new PaimonPurge(folder), newContext()];
  await purge.rewrite(context);
  return { folder, expire: () => purge.expire([], context) };
}

test('a tag that was made after the purge began is named', async () => {
  const { folder, expire } = await rewrittenTable();
  await createTag(folder, 'late', (await folder.snapshot(1))!);
  expect(await expire()).toEqual([{ kind: 'tag', name: 'late' }]);
});

test('snapshots that may not be deleted are named', async () => {
  const { folder, expire } = await rewrittenTable();
  folder.store.delete = () => Promise.reject(new AccessDenied('Denied.', 'lake', 's3:DeleteObject'));
  expect(await expire()).toEqual([{ kind: 'snapshots' }]);
});

test('a reader that has read the last change goes on, and one that has not is stopped', async () => {
  const { folder, expire } = await rewrittenTable();
  const [createdAt, signal] = [await folder.createdAt(), new AbortController().signal];
  const settings = { pollMs: 1, signal, startOver: '', retain: '', onOverwrite: expect.unreachable };
  const readerAfter = async (id: number) =>
    new Follower(folder, settings).from(positionAt(createdAt, await folder.snapshot(id), 'done'));
  const [behind, caughtUp] = [await readerAfter(1), await readerAfter(2)];
  await expire();
  await expect(behind.next()).rejects.toThrow('was purged');
  await caughtUp.next();
  expect((await caughtUp.next()).value.position.snapshot).toBe((await folder.latestSnapshot())!.id);
});

test.each([
  ['before', /was purged during a commit/],
  ['after', undefined],
])(
  'a commit that stands still through a whole purge, %s it takes its id, is published once',
  async (when, error) => {
    const warehouse = tempFolder();
    const sink = await openSink(warehouse);
    for (const name of ['old', 'new']) await sink.checkpoint(item(1, name));
    await sink.settle();
    const folder = new TableFolder(new LocalStore(folderOf(warehouse)));
    const pending = await sink.prepare(item(2));
    const { create } = LocalStore.prototype;
    const stall = vi.spyOn(LocalStore.prototype, 'create').mockImplementation(async function (
      this: LocalStore,
      key,
      bytes,
    ) {
      stall.mockRestore();
      const isCreated = when === 'after' && (await create.call(this, key, bytes));
      const [purge, context] = [new PaimonPurge(folder), newContext()];
      await purge.rewrite(context);
      await purge.expire([], context);
      return isCreated || create.call(this, key, bytes);
    });
    if (error) await expect(sink.commit(pending)).rejects.toThrow(error);
    else await sink.commit(pending);
    expect(await folder.snapshotIds()).toHaveLength(1);
    await (await openSink(warehouse, {}, sink.state)).commit(pending);
    expect((await tableRows(folderOf(warehouse))).map(({ id }) => id)).toEqual([1, 2]);
    expect(await folder.snapshotIds()).toHaveLength(error ? 2 : 1);
  },
);

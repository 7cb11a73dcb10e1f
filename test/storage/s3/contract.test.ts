import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { ObjectStore } from '../../../src/storage/object-store.ts';
import { openStore } from '../../../src/storage/open-store.ts';
import { describeWithS3 } from '../../support/s3.ts';
import { startS3Proxy } from '../../support/s3-proxy.ts';
import { tempFolder } from '../../support/workspace.ts';

const MIB = 2 ** 20;
const bytes = (text: string) => Buffer.from(text);
const keysOf = async (store: ObjectStore) => (await store.objects()).map(({ key }) => key).sort();

/** All through one buffer. */
async function* piecesOf(whole: Buffer, size: number) {
  const piece = Buffer.alloc(size);
  for (let at = 0; at < whole.length; at += size) yield piece.subarray(0, whole.copy(piece, 0, at));
}

function contract(emptyStore: () => Promise<ObjectStore>) {
  test('writes, replaces, reads and deletes', async () => {
    const store = await emptyStore();
    expect([await store.read('a/b'), await store.stat('a/b')]).toEqual([undefined, undefined]);
    await store.write('a/b', bytes('one'));
    await store.write('a/b', new Uint8Array([0, 116, 119, 111]).subarray(1));
    await store.write('empty', bytes(''));
    expect([await store.read('a/b'), await store.read('empty')]).toEqual([bytes('two'), bytes('')]);
    expect(await store.stat('a/b')).toEqual({ key: 'a/b', modifiedMs: expect.any(Number) });
    await store.delete('a/b');
    await store.delete('a/b');
    expect(await keysOf(store)).toEqual(['empty']);
  });

  test('a range is cut off at the end', async () => {
    const store = await emptyStore();
    await store.write('digits', bytes('0123456789'));
    await store.write('empty', bytes(''));
    const read = async (key: string, start: number, end: number) =>
      (await store.read(key, { start, end }))?.toString();
    expect(await read('digits', 2, 5)).toBe('234');
    expect(await read('digits', 8, 50)).toBe('89');
    expect(await read('digits', 10, 50)).toBe('');
    expect(await read('empty', 0, 1)).toBe('');
    expect(await read('absent', 0, 1)).toBeUndefined();
  });

  test('of racing creators exactly one wins', async () => {
    const store = await emptyStore();
    const won = await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map((n) => store.create('claim', Buffer.of(n))));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect(await store.read('claim')).toEqual(Buffer.of(won.indexOf(true)));
    expect(await store.create('claim', randomBytes(3 * MIB))).toBe(false);
    expect(await store.list('')).toEqual(['claim']);
  });

  test('lists one folder or all, and keeps folders with a common start apart', async () => {
    const store = await emptyStore();
    const keys = ['t/a', 't/b/1', 't/b/2', 't/c/d/1', 't/e', 't/f', 't/g/1', 't2/x'];
    for (const key of keys) await store.write(key, bytes(key));
    expect((await store.list('t')).sort()).toEqual(['a', 'b', 'c', 'e', 'f', 'g']);
    expect(await store.list('nothing')).toEqual([]);
    expect(await keysOf(store)).toEqual(keys);
    expect(await keysOf(store.under('t').under('c'))).toEqual(['d/1']);
    expect(store.under('t/c').locate('d/1')).toBe(`${store.locate()}/t/c/d/1`);
    await store.under('t2').delete('x');
    await store.prune();
    expect(await store.list('')).toEqual(['t']);
  });

  test('names survive as they are', async () => {
    const store = await emptyStore();
    const names = [
      '%',
      '%2F',
      'day=2024-01-01 10%3A00',
      'a+b',
      'a b',
      'é日本😀',
      '?#&<>"\'',
      '$&',
      'tab\t',
      ' ',
    ].sort();
    for (const name of names) expect(await store.under(name).create(name, bytes(name))).toBe(true);
    expect((await store.list('')).sort()).toEqual(names);
    expect(await keysOf(store)).toEqual(names.map((name) => `${name}/${name}`).sort());
    for (const name of names) {
      expect(await store.list(name)).toEqual([name]);
      expect(await store.read(`${name}/${name}`)).toEqual(bytes(name));
    }
  });

  test('no key leads outside', async () => {
    const store = (await emptyStore()).under('inner');
    await expect(store.write('a/../../b', bytes(''))).rejects.toThrow(/points outside/);
    expect(() => store.under('..')).toThrow(/points outside/);
  });

  test.each([0, 100_000, 5 * MIB, 11 * MIB])('writes %i bytes in pieces', async (size) => {
    const [store, whole] = [await emptyStore(), randomBytes(size)];
    await store.write('file', piecesOf(whole, 70_001));
    expect((await store.read('file'))!.equals(whole)).toBe(true);
  });

  test.each([10, 6 * MIB])('pieces that throw after %i bytes write nothing', async (size) => {
    const [store, error] = [await emptyStore(), Object.assign(new Error('no more'), { code: 'EIO' })];
    await store.write('file', bytes('old'));
    async function* failing() {
      yield Buffer.alloc(size);
      throw error;
    }
    await expect(store.write('file', failing())).rejects.toBe(error);
    await store.discardUnfinished(Infinity);
    expect([await store.list(''), await store.read('file')]).toEqual([['file'], bytes('old')]);
  });
}

describe('the local store', () => contract(async () => openStore(tempFolder())));

describeWithS3('the S3 store, with listings in pages of three', (server) =>
  contract(async () => {
    const proxy = await startS3Proxy(server());
    proxy.pageSize = 3;
    return openStore(`${await server().newBucket()}/some folder`, { ...proxy.options, partBytes: 5 * MIB });
  }),
);

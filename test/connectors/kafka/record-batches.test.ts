import * as client from '@platformatic/kafka';
import { expect, test } from 'vitest';
import type { Fetched } from '../../../src/connectors/kafka/client/fetch-answer.ts';
import { committedMessages } from '../../../src/connectors/kafka/client/record-batches.ts';
import { APPENDED_AT, batchOf, type BatchPlan, CREATED_AT, inTransaction, marker } from './batches.ts';

/** Batches that follow each other from offset 0. */
function logOf(...plans: BatchPlan[]) {
  let next = 0;
  return plans.map((plan) => {
    const baseOffset = next;
    next += (plan.lastDelta ?? plan.values.length - 1) + 1;
    return batchOf({ ...plan, baseOffset });
  });
}

const itemsOf = (batches: Buffer[], from = 0, aborted: Fetched['aborted'] = []) => [
  ...committedMessages(client, { batches: Buffer.concat(batches), aborted } as Fetched, from),
];
const shown = (items: ReturnType<typeof itemsOf>) =>
  items.map((it) => (typeof it === 'number' ? it : `${it.value}@${it.offset}`));
const valuesOf = (items: ReturnType<typeof itemsOf>) =>
  items.flatMap((it) => (typeof it === 'number' ? [] : [String(it.value)]));

test('aborted transactions are left out, wherever an answer begins and ends', () => {
  const plans = [
    inTransaction(7n, 'aborted'),
    inTransaction(8n, 'a'),
    { values: ['b'] },
    inTransaction(7n, 'aborted'),
    marker(7n, 'abort'),
    inTransaction(7n, 'c'),
    marker(8n, 'commit'),
    marker(7n, 'commit'),
    inTransaction(7n, 'aborted'),
    marker(7n, 'abort'),
  ];
  const aborts = [
    { producerId: 7n, firstOffset: 8, markerAt: 9 },
    { producerId: 7n, firstOffset: 0, markerAt: 4 },
  ];
  const log = logOf(...plans);
  for (let from = 0; from < log.length; from++) {
    for (let end = from + 1; end <= log.length; end++) {
      // A broker lists the transactions that overlap its answer.
      const listed = aborts.filter(({ firstOffset, markerAt }) => markerAt >= from && firstOffset < end);
      const items = itemsOf(log.slice(from, end), from, listed);
      const wanted = plans
        .slice(from, end)
        .flatMap(({ values }) => values.filter((it) => /^[abc]$/.test(it)));
      expect(valuesOf(items)).toEqual(wanted);
      expect(items.at(-1)).toBe(end);
    }
  }
});

test('the offset moves past what compaction has removed, and not past a batch that is cut short', () => {
  const log = logOf(
    { values: ['a', 'b'], deltas: [1, 3], lastDelta: 5 },
    { values: [], lastDelta: 2, attributes: 1 },
    { values: ['c'] },
  );
  expect(shown(itemsOf(log))).toEqual(['a@1', 'b@3', 6, 9, 'c@9', 10]);
  for (const kept of [5, 12, log[2].length - 1])
    expect(shown(itemsOf([log[0], log[1], log[2].subarray(0, kept)], 2))).toEqual(['b@3', 6, 9]);
});

test("snappy is read in the blocks that Kafka's Java client writes", () => {
  const block = (bytes: Buffer) =>
    client.Writer.create().appendBytes(client.compressionsAlgorithms.snappy.compressSync(bytes), false)
      .buffer;
  const header = Buffer.from('\x82SNAPPY\0\0\0\0\x01\0\0\0\x01', 'latin1');
  const pack = (records: Buffer) =>
    Buffer.concat([header, block(records.subarray(0, 9)), block(records.subarray(9))]);
  expect(valuesOf(itemsOf(logOf({ values: ['one', 'two'], attributes: 2, pack })))).toEqual(['one', 'two']);
});

test("a topic that keeps the broker's time gives that", () => {
  const items = itemsOf(logOf({ values: ['a'] }, { values: ['b'], attributes: 8 }));
  expect(items).toMatchObject([{ timestamp: CREATED_AT }, 1, { timestamp: APPENDED_AT }, 2]);
});

test('a damaged batch, an old format and an unknown codec are refused', () => {
  const changed = (at: number) => [batchOf({ values: ['abc'] }).fill(1, at, at + 1)];
  expect(() => itemsOf(changed(67))).toThrow('checksum');
  expect(() => itemsOf(changed(16))).toThrow('before 0.11');
  expect(() => itemsOf(logOf({ values: ['a'], attributes: 5 }))).toThrow('unknown number 5');
});

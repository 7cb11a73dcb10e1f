import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { defineJob, tumbling, type WindowResult } from '../../../src/index.ts';
import { kafka } from '../../../src/kafka.ts';
import { checkSource } from '../../../src/testing/index.ts';
import { failureOf, memorySink, range, run, start } from '../../support/engine.ts';
import { openReader } from '../files/reading.ts';
import { hasKafka, useKafka } from '../../support/kafka.ts';
import { scaled } from '../../support/scale.ts';
import { tempFolder, until } from '../../support/workspace.ts';
import { numbered, readAll, reading, readWithLetters, sortedValues } from './harness.ts';

const cluster = useKafka();
const { brokers } = cluster;

async function topicWith(...values: (string | null)[]) {
  const topic = await cluster.topic();
  await cluster.produce(
    topic,
    values.map((value) => ({ value })),
  );
  return { brokers, topics: [topic] };
}

describe.skipIf(!hasKafka)('kafka.read', () => {
  test('keeps the contract of a source, over two topics with an empty partition and a bad message', async () => {
    const topics = [await cluster.topic(4), await cluster.topic(1)];
    const timestamp = Date.now();
    const sent = numbered(range(scaled(24, 300)), 3).map((it) => ({ ...it, timestamp }));
    await cluster.produce(topics[0], sent.slice(0, 12));
    await cluster.produce(topics[0], sent.slice(12), 'gzip');
    await cluster.produce(topics[1], [{ value: '{' }, { value: '0', timestamp }]);
    const common = { timestamp, key: null, headers: [] };
    const records = [
      ...sent.map(({ partition }, n) => ({
        ...common,
        topic: topics[0],
        partition,
        offset: Math.floor(n / 3),
        value: n,
      })),
      { ...common, topic: topics[1], partition: 0, offset: 1, value: 0 },
    ];
    const source = () => kafka.read({ brokers, topics });
    const { resumes } = await checkSource({ source, records, deadLetters: 1, maxResumes: scaled(12, 200) });
    expect(resumes).toBeGreaterThan(10);
  });

  test('a message that is nested too deeply is a bad record', async () => {
    const deep = '['.repeat(100_000) + ']'.repeat(100_000);
    const { records, letters } = await readWithLetters(kafka.read(await topicWith(deep, '1')));
    expect(sortedValues(records)).toEqual([1]);
    expect(letters).toMatchObject([
      {
        where: expect.stringMatching(/offset 0$/),
        reason: expect.stringMatching(/^its value is nested deeper/),
      },
    ]);
  });

  test('a paused partition gives nothing, holds no other up, and goes on where it stood', async () => {
    const topic = await cluster.topic(2);
    await cluster.produce(topic, numbered(range(6), 2));
    const source = kafka.read({ brokers, topics: [topic] });
    const reader = await openReader(source, { untilCaughtUp: false, maxRecords: 1 });
    onTestFinished(() => reader.close!());
    const take = async (count: number) => {
      const messages = [];
      for (let batch; messages.length < count && (batch = await reader.read()) !== 'end';)
        messages.push(...batch.records);
      return messages.map(({ value }) => value);
    };
    const [even, odd] = reader.splits!.map(({ name }) => name).sort();
    reader.pause!(new Set([odd]));
    expect(await take(1)).toEqual([0]);
    reader.pause!(new Set([even]));
    await cluster.produce(topic, numbered([6, 7], 2));
    expect(await take(4)).toEqual([1, 3, 5, 7]);
    const waiting = take(3);
    reader.pause!(new Set());
    expect(await waiting).toEqual([2, 4, 6]);
  });

  test('gives key, headers, time and place, and rounds no integer', async () => {
    const [topic, timestamp] = [await cluster.topic(2), Date.now() - 5000];
    const headers: [string, string | null][] = [
      ['a', '\xff'],
      ['a', ''],
      ['b', null],
    ];
    await cluster.produce(topic, [
      { partition: 1, key: 'Zo\xc3\xab', value: '\xef\xbb\xbf{"id":9007199254740993}', timestamp, headers },
    ]);
    expect(await readAll(kafka.read({ brokers, topics: [topic] }))).toEqual([
      {
        topic,
        partition: 1,
        offset: 0,
        timestamp,
        key: 'Zoë',
        headers: [
          ['a', Buffer.from([255])],
          ['a', Buffer.alloc(0)],
          ['b', null],
        ],
        value: { id: 9007199254740993n },
      },
    ]);
  });

  test('reads what librdkafka has packed with each codec', async () => {
    const topic = await cluster.topic();
    const values = range(300).map((n) => `${n} ${'again '.repeat(100)}`);
    const codecs = ['gzip', 'snappy', 'lz4', 'zstd'];
    for (const codec of codecs)
      await cluster.produce(
        topic,
        values.map((value) => ({ value })),
        codec,
      );
    const messages = await readAll(kafka.read({ brokers, topics: [topic], format: 'text' }));
    expect(messages.map(({ value }) => value)).toEqual(codecs.flatMap(() => values));
  });

  test('reads values as text, as bytes or by a function, and tombstones as it is told', async () => {
    const where = await topicWith('ab', '', null);
    const valuesOf = async (source: Parameters<typeof readAll<{ value: unknown }>>[0]) =>
      (await readAll(source)).map(({ value }) => value);
    expect(await valuesOf(kafka.read({ ...where, format: 'text', tombstones: 'keep' }))).toEqual([
      'ab',
      '',
      null,
    ]);
    expect(await valuesOf(kafka.read({ ...where, format: 'bytes', tombstones: 'skip' }))).toEqual([
      Buffer.from('ab'),
      Buffer.alloc(0),
    ]);
    const lengths = { format: (bytes: Buffer) => bytes.length, schema: z.number().transform(String) };
    expect(await valuesOf(kafka.read({ ...where, ...lengths, tombstones: 'keep' }))).toEqual([
      '2',
      '0',
      null,
    ]);
    expect((await failureOf(readAll(kafka.read({ ...where, format: 'text' })))).message).toMatch(
      /partition 0, offset 2: it is a tombstone.*'skip' or 'keep'/,
    );
  });

  test('a bad message goes to the dead letters with its place and its bytes', async () => {
    const where = await topicWith('{"n":1}', '{"n":', '"\xff"', '\0\0\0\0\x01', '{"n":"x"}', null, '{"n":2}');
    await cluster.produce(where.topics[0], [{ key: '\xff', value: '{"n":3}' }]);
    const { records, letters } = await readWithLetters(
      kafka.read({ ...where, schema: z.object({ n: z.number() }) }),
    );
    expect(records.map(({ value }) => value.n)).toEqual([1, 2]);
    const letter = (offset: number, reason: RegExp, raw: string) => ({
      source: 'in',
      where: `topic ${where.topics[0]}, partition 0, offset ${offset}`,
      reason: expect.stringMatching(reason),
      raw: Buffer.from(raw, 'latin1'),
    });
    expect(letters.toSorted((a, b) => a.where.localeCompare(b.where))).toEqual([
      letter(1, /value is not JSON/, '{"n":'),
      letter(2, /value is not UTF-8/, '"\xff"'),
      letter(3, /schema registry/, '\0\0\0\0\x01'),
      letter(4, /does not fit the schema \(n: /, '{"n":"x"}'),
      letter(5, /tombstone/, ''),
      letter(7, /key is not UTF-8.*keyFormat/, '{"n":3}'),
    ]);
  });

  test('the start counts only for a topic that the state does not know', async () => {
    const [state, first, second] = [tempFolder(), await cluster.topic(3), await cluster.topic()];
    await cluster.produce(first, numbered([0, 1], 3));
    await cluster.produce(second, numbered([9]));
    expect(await readAll(kafka.read({ brokers, topics: [first], start: 'latest' }), state)).toEqual([]);
    await cluster.produce(first, numbered([3, 4, 5], 3));
    expect(
      sortedValues(await readAll(kafka.read({ brokers, topics: [first], start: 'latest' }), state)),
    ).toEqual([3, 4, 5]);
    expect(sortedValues(await readAll(kafka.read({ brokers, topics: [second, first] }), state))).toEqual([9]);
  });

  test('a partition that lags holds the watermark, so none of its records is late', async () => {
    const topic = await cluster.topic(2);
    await cluster.produce(
      topic,
      [0, 500, 9000].map((at) => ({ value: String(at), partition: 0 })),
    );
    const counts = memorySink<WindowResult<string, number>>();
    const job = defineJob('count', (job) =>
      job
        .from('in', kafka.read<number>({ brokers, topics: [topic] }), { time: ({ value }) => value })
        .keyBy(() => 'all')
        .window(tumbling('1s'))
        .count('count')
        .to('out', counts),
    );
    const state = tempFolder();
    await run(job, { state, untilCaughtUp: true });
    expect(counts.published()).toEqual([]);
    start(job, { state });
    await cluster.produce(
      topic,
      [100, 2000].map((at) => ({ value: String(at), partition: 1 })),
    );
    await until('the window closes', () => counts.published().length > 0);
    expect(counts.published()).toEqual([{ key: 'all', start: 0, end: 1000, value: 3 }]);
  });

  test('follows a topic, and takes checkpoints while it is quiet', async () => {
    const where = await topicWith('0');
    const { records, stop } = reading(kafka.read(where));
    await records.checkpoints(3);
    await cluster.produce(where.topics[0], numbered([1]));
    await until('both are in', () => records.published().length === 2);
    expect(await stop()).toMatchObject({ status: 'stopped' });
  });

  test('a topic that does not exist is named, and is not created', async () => {
    const source = kafka.read({ brokers, topics: ['tailrace-absent'] });
    for (const error of [await failureOf(readAll(source)), await failureOf(readAll(source))])
      expect(error).toMatchObject({
        kind: 'config',
        message: expect.stringContaining('no topic "tailrace-absent"'),
      });
  });
});

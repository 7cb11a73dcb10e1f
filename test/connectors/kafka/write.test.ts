import { describe, expect, test } from 'vitest';
import { defineJob, type RunOptions, type Sink } from '../../../src/index.ts';
import { kafka, type RefusedMessage } from '../../../src/kafka.ts';
import { checkSink } from '../../../src/testing/index.ts';
import { failureOf, listSource, range, run } from '../../support/engine.ts';
import { hasKafka, hasMock, useKafka } from '../../support/kafka.ts';
import { scaled } from '../../support/scale.ts';
import { tempFolder } from '../../support/workspace.ts';
import { topicBehindFront } from './front.ts';
import { PRODUCE, readAll } from './harness.ts';

const cluster = useKafka();
const { brokers } = cluster;

const write = <T>(records: T[], sink: Sink<T>, options?: RunOptions) =>
  run(
    defineJob('write', (job) => job.from('in', listSource(records, 1000)).to('out', sink)),
    { retries: 0, ...options },
  );
const valuesIn = async (topic: string) => (await cluster.consume(topic)).map(({ value }) => value);

describe.skipIf(!hasKafka)('kafka.write', () => {
  test('keeps the contract of a sink, and dropping repeated ids makes it exactly once', async () => {
    let repeats = 0;
    const target = async () => {
      const topic = await cluster.topic(2);
      const read = async () => {
        const messages = await readAll(kafka.read({ brokers, topics: [topic] }));
        const byId = new Map<string, unknown>();
        for (const { headers, value } of messages) {
          const id = String(headers[0][1]);
          expect(value).toBe(byId.get(id) ?? value);
          byId.set(id, value);
        }
        repeats += messages.length - byId.size;
        return [...byId.values()];
      };
      return { sink: () => kafka.write<number>({ brokers, topic, key: String }), read };
    };
    await checkSink({
      target,
      records: range(12),
      guarantee: 'exactly-once',
      maxCrashes: scaled(12, Infinity),
    });
    expect(repeats).toBeGreaterThan(0);
  });

  test('librdkafka reads keys, values, tombstones and headers as they were given', async () => {
    const topic = await cluster.topic();
    await write([{ id: 2n ** 63n }], kafka.write({ brokers, topic }));
    const headers = () => ({ text: 'é', none: null, 'tailrace-id': 'of another topic' });
    await write(
      [null, '', Buffer.from([255])],
      kafka.write({ brokers, topic, key: () => '', value: (it) => it, headers }),
    );
    const id = (index: number) => [
      'tailrace-id',
      expect.stringMatching(new RegExp(`^[\\w-]+/out/\\d+/${index}$`)),
    ];
    expect(await cluster.consume(topic)).toEqual([
      { partition: 0, key: null, value: '{"id":9223372036854775808}', headers: [id(0)] },
      ...[null, '', '\xff'].map((value, index) => ({
        partition: 0,
        key: '',
        value,
        headers: [['text', '\xc3\xa9'], ['none', null], id(index)],
      })),
    ]);
  });

  test("a key goes to the partition that Java's hash gives it, and the others are spread", async () => {
    const [ours, theirs, keyless] = [await cluster.topic(7), await cluster.topic(7), await cluster.topic(3)];
    const keys = range(200).map((n) => String.fromCharCode(255 - n).repeat(1 + (n % 11)));
    await write(keys, kafka.write({ brokers, topic: ours, key: (key) => Buffer.from(key, 'latin1') }));
    await cluster.produce(
      theirs,
      keys.map((key) => ({ key, value: '' })),
    );
    const places = async (topic: string) =>
      (await cluster.consume(topic)).map(({ partition, key }) => [partition, key]);
    expect(await places(ours)).toEqual(await places(theirs));
    await write(range(300), kafka.write({ brokers, topic: keyless }));
    expect(new Set((await places(keyless)).map(([partition]) => partition)).size).toBe(3);
  });

  test.each(['gzip', 'snappy', 'lz4'] as const)(
    'librdkafka reads its %s, in order over several batches',
    async (compression) => {
      const [topic, values] = [await cluster.topic(), range(600).map((n) => `${n}`.padEnd(1000))];
      await write(values, kafka.write({ brokers, topic, compression, value: (it) => it }));
      expect(await valuesIn(topic)).toEqual(values);
    },
  );

  test('a wrong key and a missing topic are named', async () => {
    const wrongKey = kafka.write<number>({ brokers, topic: await cluster.topic(), key: (n) => n as never });
    expect((await failureOf(write([7], wrongKey))).message).toMatch(
      /on the record 7: its key is 7. Return text/,
    );
    const halfPair = kafka.write<string>({ brokers, topic: await cluster.topic(), key: (text) => text[0] });
    expect((await failureOf(write(['😀'], halfPair))).message).toContain(
      'its key has half of a surrogate pair',
    );
    const absent = kafka.write({ brokers, topic: 'tailrace-absent' });
    expect((await failureOf(write([], absent))).message).toContain('no topic "tailrace-absent"');
  });

  test('a message that is too large stops the job, until onRefused takes it', async () => {
    const limited = hasMock && (await topicBehindFront(cluster, 1, { maxProduceBytes: 2 ** 20 }));
    const where = limited
      ? { brokers: limited.brokers, topic: limited.topic }
      : { brokers, topic: await cluster.topic() };
    const [state, records] = [tempFolder(), ['a', 'x'.repeat(1_500_000), 'b']];
    const error = await failureOf(write(records, kafka.write({ ...where, value: (it) => it }), { state }));
    expect(error).toMatchObject({
      kind: 'data',
      message: expect.stringMatching(/max.message.bytes.*onRefused/),
    });
    const refused: RefusedMessage[] = [];
    await write(records, kafka.write({ ...where, onRefused: (it) => void refused.push(it) }), { state });
    expect(refused.map(({ id, value }) => [error.message.includes(id), value?.length])).toEqual([
      [true, 1_500_000],
    ]);
    expect(await valuesIn(where.topic)).toEqual(['a', 'a', 'b']);
  });
});

describe.skipIf(!hasMock)('kafka.write, when a broker objects', () => {
  test('a batch over the limit is cut up, and only the message that is to blame is refused', async () => {
    const front = await topicBehindFront(cluster, 1, { maxProduceBytes: 1000 });
    const [values, refused] = [range(20).map((n) => `${n}`.padEnd(n === 11 ? 1000 : 100)), [] as string[]];
    const onRefused = ({ value }: RefusedMessage) => void refused.push(String(value));
    await write(
      values,
      kafka.write({ brokers: front.brokers, topic: front.topic, value: (it) => it, onRefused }),
    );
    expect([await valuesIn(front.topic), refused]).toEqual([values.toSpliced(11, 1), [values[11]]]);
  });

  test('too few replicas are waited for, with and without a restart', async () => {
    for (const [retries, restarts] of [
      [1, 0],
      [0, 1],
    ]) {
      const topic = await cluster.topic();
      await cluster.failNext(PRODUCE, 19);
      await write([1, 2], kafka.write({ brokers, topic, retries }), { retries: restarts });
      expect(await valuesIn(topic)).toEqual(['1', '2']);
    }
  });
});

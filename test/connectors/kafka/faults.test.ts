import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { defineJob, type Source, type SourceContext } from '../../../src/index.ts';
import { kafka, type KafkaMessage } from '../../../src/kafka.ts';
import { contractContext } from '../../../src/testing/contract-support.ts';
import { failureOf, range, run } from '../../support/engine.ts';
import { hasMock, useKafka } from '../../support/kafka.ts';
import { tempFolder, until } from '../../support/workspace.ts';
import { append, inTransaction, marker } from './batches.ts';
import { topicBehindFront } from './front.ts';
import { FETCH, numbered, readAll, reading, sortedValues } from './harness.ts';

const cluster = useKafka();
const { brokers } = cluster;

/** A reader that the test drives itself. */
async function open(source: Source<KafkaMessage>, context: Partial<SourceContext<unknown>> = {}) {
  const reader = await source.open({
    ...contractContext(),
    positions: new Map(),
    signal: new AbortController().signal,
    untilCaughtUp: false,
    eventTime: false,
    maxRecords: Infinity,
    reject: () => expect.unreachable(),
    ...context,
  });
  onTestFinished(() => reader.close?.());
  return async () => {
    const batch = await reader.read();
    return batch === 'end' ? undefined : batch;
  };
}

const nextWhere = <T>(read: () => Promise<T | undefined>, wanted: (batch: T) => boolean) =>
  until('the batch comes', async () => {
    const batch = await read();
    return batch && wanted(batch) ? batch : undefined;
  }) as Promise<T>;

describe.skipIf(!hasMock)('transactions', () => {
  test('markers, aborted batches and an open transaction at the end do not keep it from catching up', async () => {
    const front = await topicBehindFront(cluster, 1, {
      aborted: [{ producerId: 7n, firstOffset: 3 }],
      stableEnd: 6,
    });
    const [state, source] = [tempFolder(), kafka.read({ brokers: front.brokers, topics: [front.topic] })];
    const committed = [inTransaction(7n, '1', '2'), marker(7n, 'commit')];
    const aborted = [inTransaction(7n, '-1'), inTransaction(7n, '-2'), marker(7n, 'abort')];
    await append(cluster, front.topic, ...committed, ...aborted, inTransaction(8n, '3'));
    expect(sortedValues(await readAll(source, state))).toEqual([1, 2]);
    await append(cluster, front.topic, marker(8n, 'commit'));
    Object.assign(front, { aborted: [], stableEnd: undefined });
    expect(sortedValues(await readAll(source, state))).toEqual([3]);
  });
});

describe.skipIf(!hasMock)('offsets', () => {
  test('a time starts at the offset that the broker finds for it, or else at the end', async () => {
    const front = await topicBehindFront(cluster, 1, { offsetsByTime: { [Date.UTC(2026, 2, 1)]: 2 } });
    await cluster.produce(front.topic, numbered(range(4)));
    const from = (start: Date | '2026-03-01T01:00:00+01:00') =>
      readAll(kafka.read({ brokers: front.brokers, topics: [front.topic], start }));
    expect(sortedValues(await from('2026-03-01T01:00:00+01:00'))).toEqual([2, 3]);
    expect(await from(new Date())).toEqual([]);
  });

  test('the first batch pins the start of every partition', async () => {
    const topic = await cluster.topic(3);
    const source = kafka.read({ brokers, topics: [topic], start: 'latest' });
    await cluster.produce(topic, numbered([0, 1, 2], 3));
    const first = (await (await open(source))())!;
    await cluster.produce(topic, numbered([5], 3));
    const read = await open(source, {
      positions: new Map([[first.split!, 'position' in first && first.position]]),
    });
    expect(sortedValues([...(await nextWhere(read, ({ records }) => records.length > 0)).records])).toEqual([
      5,
    ]);
  });

  test('an offset that retention has deleted stops the job, and the remedy works', async () => {
    const [state, topic] = [tempFolder(), await cluster.topic()];
    const source = kafka.read({ brokers, topics: [topic], format: (bytes) => bytes.length });
    await readAll(source, state);
    // The mock keeps 5 MB of a partition.
    await append(cluster, topic, ...range(3).map(() => ({ values: ['x'.repeat(2_000_000)] })));
    const error = await failureOf(readAll(source, state));
    expect(error.kind).toBe('state');
    expect(error.message).toMatch(
      /\/0 goes on at offset 0, but the partition now begins at 1: retention.*--drop-unclaimed-state/,
    );
    const seen: number[] = [];
    const job = defineJob('read', (job) =>
      job
        .from('anew', source)
        .to('out', { openWriter: () => ({ write: (all) => void seen.push(...all.map((it) => it.offset)) }) }),
    );
    await run(job, { state, untilCaughtUp: true, dropUnclaimedState: true });
    expect(seen).toEqual([1, 2]);
  });

  test.each([
    ['an offset past the end', '/0', { version: 1, offset: 5 }, /offset 5, but the partition ends at 0/],
    ['a topic that was created anew', '', { version: 1, topicId: 'another', starts: [0] }, /created anew/],
    ['a newer position', '/0', { version: 2 }, /newer Tailrace/],
  ])('%s is refused', async (_, suffix, position, message) => {
    const topic = await cluster.topic();
    const opening = open(kafka.read({ brokers, topics: [topic] }), {
      positions: new Map([[topic + suffix, position]]),
    });
    expect(await failureOf(opening)).toMatchObject({
      kind: 'state',
      message: expect.stringMatching(message),
    });
  });
});

describe.skipIf(!hasMock)('new partitions', () => {
  test('one that came while the job was stopped is read from its beginning, whatever the start', async () => {
    const front = await topicBehindFront(cluster, 2, { partitions: 1 });
    const [state, source] = [
      tempFolder(),
      kafka.read({ brokers: front.brokers, topics: [front.topic], start: 'latest' }),
    ];
    await cluster.produce(front.topic, numbered(range(4), 2));
    expect(await readAll(source, state)).toEqual([]);
    front.partitions = 2;
    expect(sortedValues(await readAll(source, state))).toEqual([1, 3]);
  });

  test('exactly one instance takes each, also one that had none', async () => {
    const front = await topicBehindFront(cluster, 7, { partitions: 2 });
    await cluster.produce(front.topic, numbered(range(14), 7));
    const source = kafka.read({ brokers: front.brokers, topics: [front.topic], discoverEvery: 10 });
    const readers = await Promise.all(
      range(3).map((index) => open(source, { instance: { index, count: 3 } })),
    );
    front.partitions = 7;
    const seen = readers.map((read) => {
      const messages: KafkaMessage[] = [];
      void (async () => {
        for (let batch; (batch = await read());) messages.push(...batch.records);
      })();
      return messages;
    });
    await until('all are read', () => seen.flat().length >= 14);
    expect(seen.map(sortedValues)).toEqual([
      [0, 3, 6, 7, 10, 13],
      [1, 4, 8, 11],
      [2, 5, 9, 12],
    ]);
  });
});

describe.skipIf(!hasMock)('a slow job', () => {
  test('gets batches of the size that it asks for, and nothing is fetched until it has taken what was', async () => {
    const front = await topicBehindFront(cluster, 1);
    await append(cluster, front.topic, ...range(3).map(() => ({ values: range(50).map(String) })));
    const read = await open(kafka.read({ brokers: front.brokers, topics: [front.topic] }), { maxRecords: 5 });
    for (let taken = 0; taken < 10; taken++)
      expect((await nextWhere(read, ({ records }) => records.length > 0)).records).toHaveLength(5);
    expect(front.fetches).toBe(1);
  });
});

describe.skipIf(!hasMock)('brokers that fail', () => {
  test('a leader that moves is followed without a restart', async () => {
    const topic = await cluster.topic();
    const { records, log } = reading(kafka.read({ brokers, topics: [topic] }));
    await records.checkpoints(1);
    await cluster.mock('partition_set_leader', topic, 0, 2);
    await cluster.produce(topic, numbered([1]));
    await until('it is read', () => records.published().length > 0);
    expect(log.lines.join()).toContain('NOT_LEADER_OR_FOLLOWER');
  });

  test('a partition whose broker is down does not pass for quiet', async () => {
    const topic = await cluster.topic();
    const read = await open(kafka.read({ brokers, topics: [topic] }));
    await nextWhere(read, ({ caughtUp }) => caughtUp === true);
    await cluster.mock('broker_set_down', 1);
    await nextWhere(read, ({ caughtUp }) => caughtUp === false);
    await cluster.mock('broker_set_up', 1);
    await nextWhere(read, ({ caughtUp }) => caughtUp === true);
  });

  test('an outage of all is transient, and loses nothing', async () => {
    const topic = await cluster.topic(3);
    await cluster.produce(topic, numbered([0, 1, 2], 3));
    const { records, log } = reading(kafka.read({ brokers, topics: [topic], retries: 0 }), { retries: 20 });
    await until('they are read', () => records.published().length === 3);
    await cluster.mock('broker_set_down', -1);
    await until('it restarts', () => log.lines.some((line) => line.includes('does not answer')));
    await cluster.mock('broker_set_up', -1);
    await append(cluster, topic, { values: ['3'] });
    await until('it goes on', () => records.published().length >= 4);
    expect(sortedValues(records.published())).toEqual(range(4));
  });

  test('a missing permission and an old broker are not retried', async () => {
    const source = kafka.read({ brokers, topics: [await cluster.topic()] });
    await cluster.failNext(FETCH, 29);
    expect(await failureOf(reading(source).result)).toMatchObject({
      kind: 'config',
      message: expect.stringContaining('Allow this user'),
    });
    await cluster.mock('set_apiversion', FETCH, 0, 11);
    onTestFinished(async () => void (await cluster.mock('set_apiversion', FETCH, 0, 16)));
    expect(await failureOf(readAll(source))).toMatchObject({
      kind: 'unsupported',
      message: expect.stringContaining('Kafka 3.1'),
    });
  });
});

describe.skipIf(!hasMock)('TLS and SASL', () => {
  test('it logs in over TLS, names what is wrong, and shows and saves no password', async () => {
    const [cert, key] = ['cert', 'key'].map((name) => path.join(tempFolder(), name));
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=front -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
    const tls = { ca: fs.readFileSync(cert), cert: fs.readFileSync(cert), key: fs.readFileSync(key) };
    const front = await topicBehindFront(cluster, 1, {
      tls: { ...tls, requestCert: true },
      login: '\0ada\0hunter2',
    });
    await append(cluster, front.topic, { values: ['1'] });
    const sasl = { mechanism: 'PLAIN', username: 'ada', password: 'hunter2' } as const;
    const good = { brokers: front.brokers, topics: [front.topic], tls, sasl };

    const { result, records, state, log } = reading(kafka.read(good), { untilCaughtUp: true });
    await result;
    expect(sortedValues(records.published())).toEqual([1]);
    const files = fs.readdirSync(state, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
    const saved = files.map((it) => fs.readFileSync(path.join(it.parentPath, it.name), 'latin1'));
    expect([...saved, ...log.lines, inspect(kafka.read(good), { depth: null })].join()).not.toContain(
      'hunter',
    );

    for (const [change, kind, message] of [
      [{ sasl: { ...sasl, password: 'hunter3' } }, 'config', /login .* failed/],
      [{ sasl: { ...sasl, mechanism: 'SCRAM-SHA-512' } }, 'config', /login .* failed.*mechanism/],
      [{ tls: true }, 'config', /TLS .* failed \(self.signed certificate\)/],
      [{ tls: false }, 'transient', /check brokers, tls and sasl/],
      [{ sasl: undefined }, 'transient', /check brokers, tls and sasl/],
    ] as const) {
      const error = await failureOf(readAll(kafka.read({ ...good, ...change })));
      expect(error).toMatchObject({ kind, message: expect.stringMatching(message) });
      expect(inspect(error, { depth: null })).not.toContain('hunter');
    }
  });
});

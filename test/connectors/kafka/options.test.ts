import { expect, test } from 'vitest';
import { kafka } from '../../../src/kafka.ts';
import { failureOf } from '../../support/engine.ts';

const brokers = ['127.0.0.1:9092', '[::1]:9092'];
const sasl = { mechanism: 'PLAIN', username: 'ada', password: 'hunter2' };

test.each<[object, RegExp]>([
  [{ brokers: '127.0.0.1:9092' }, /brokers is not an array/],
  [{ brokers: ['ada:hunter2@127.0.0.1:9092'] }, /brokers\[0\] is not one host and port/],
  [{ brokers: ['127.0.0.1:99999'] }, /port of brokers\[0\]/],
  [{ topics: 'orders' }, /Give an array of names/],
  [{ topics: [/orders/] }, /Give a topic's whole name/],
  [{ groupId: 'g' }, /no option groupId/],
  [{ start: '2026-03-01' }, /start is '2026-03-01'/],
  [{ start: -1 }, /start is -1/],
  [{ format: 'avro' }, /format is 'avro'/],
  [{ tombstones: true }, /tombstones is true. Give 'reject', 'skip' or 'keep'/],
  [{ schema: {} }, /Give a Standard Schema/],
  [{ sasl: 'ada:hunter2' }, /sasl is not an object of options. Give one with mechanism, username, password/],
  [{ sasl: { ...sasl, mechanism: 'GSSAPI' } }, /sasl.mechanism is not supported/],
  [
    { sasl: { ...sasl, password: undefined } },
    /sasl.password is undefined. If it comes from the environment/,
  ],
  [{ tls: { key: 'hunter2' } }, /tls.key is not PEM/],
  [{ tls: { key: '-----BEGIN hunter2' } }, /only one of cert and key/],
])('kafka.read refuses %o', async (change, message) => {
  const error = await failureOf(() => kafka.read({ brokers, topics: ['orders'], ...change }));
  expect(error).toMatchObject({ kind: 'config', message: expect.stringMatching(/^kafka.read\(\): /) });
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain('hunter');
});

test.each<[object, RegExp]>([
  [{ topic: undefined }, /topic is undefined/],
  [{ key: 'id' }, /key is 'id'. Give a function/],
  [{ compression: 'zstd' }, /compression is 'zstd'/],
])('kafka.write refuses %o', async (change, message) => {
  expect((await failureOf(() => kafka.write({ brokers, topic: 'orders', ...change }))).message).toMatch(
    message,
  );
});

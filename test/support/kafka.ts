import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, inject } from 'vitest';

const PYTHON = inject('kafkaPython');
const REAL_BROKERS = process.env.TAILRACE_KAFKA;

export const hasKafka = PYTHON !== undefined;
/** Only the mock can be told to fail, and takes batches that a test has made itself. */
export const hasMock = hasKafka && !REAL_BROKERS;

/** Bytes are Latin-1 text. */
export interface PeerMessage {
  value: string | null;
  key?: string | null;
  partition?: number;
  timestamp?: number;
  headers?: [string, string | null][];
}

/** A cluster for the tests of one file: librdkafka's mock with three brokers, or the one that TAILRACE_KAFKA names. */
export function useKafka() {
  let call: <T>(...request: unknown[]) => Promise<T>;
  let stop = async () => {};
  const cluster = {
    brokers: [] as string[],
    /** On the mock, broker 1 leads partition 0, broker 2 partition 1, and so on. */
    async topic(partitions = 1, name = `tailrace-${randomUUID()}`) {
      await call('create', name, partitions);
      return name;
    },
    produce: (topic: string, messages: PeerMessage[], codec = 'none') =>
      call('produce', topic, messages, codec),
    /** All that librdkafka reads from the topic, by partition. */
    consume: (topic: string) => call<Required<Omit<PeerMessage, 'timestamp'>>[]>('consume', topic),
    /** Calls `rd_kafka_mock_<name>`. */
    mock: (name: string, ...args: (string | number)[]) => call('mock', name, ...args),
    failNext: (apiKey: number, ...errorCodes: number[]) => call('fail_next', apiKey, errorCodes),
  };
  beforeAll(async () => {
    if (!PYTHON) return;
    const script = path.join(import.meta.dirname, 'kafka-peer.py');
    const peer = spawn(PYTHON, ['-I', script, ...(REAL_BROKERS ? [REAL_BROKERS] : [])], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const closed = once(peer, 'close');
    stop = async () => void (peer.stdin.end(), await closed);
    const lines = createInterface(peer.stdout)[Symbol.asyncIterator]();
    const answer = async () => {
      const { result, error } = JSON.parse((await lines.next()).value ?? '{"error":"it has ended"}');
      if (error) throw new Error(`The Kafka peer failed: ${error}`);
      return result;
    };
    call = (...request) => (peer.stdin.write(`${JSON.stringify(request)}\n`), answer());
    cluster.brokers.push(...(await answer()).split(','));
  });
  afterAll(() => stop());
  return cluster;
}

export type TestCluster = ReturnType<typeof useKafka>;

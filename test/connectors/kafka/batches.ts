import { once } from 'node:events';
import net from 'node:net';
import { crc32c, createRecord, Writer } from '@platformatic/kafka';
import type { TestCluster } from '../../support/kafka.ts';
import { send } from './front.ts';

export interface BatchPlan {
  values: string[];
  key?: Buffer;
  baseOffset?: number;
  /** By default the records follow each other, and the last ends the batch. */
  deltas?: number[];
  lastDelta?: number;
  attributes?: number;
  producerId?: bigint;
  pack?: (records: Buffer) => Buffer;
}

export const [CREATED_AT, APPENDED_AT] = [1_700_000_000_000, 1_800_000_000_000];

/** A record batch of a kind that only a broker or Kafka's Java client writes. */
export function batchOf({
  values,
  key,
  baseOffset = 0,
  deltas,
  lastDelta,
  attributes = 0,
  producerId = -1n,
  pack = (it) => it,
}: BatchPlan) {
  const timestamp = BigInt(CREATED_AT);
  const records = values.map(
    (value, index) =>
      createRecord(
        { topic: '', key, value: Buffer.from(value), timestamp },
        deltas?.[index] ?? index,
        timestamp,
      ).buffer,
  );
  const checked = Writer.create()
    .appendInt16(attributes)
    .appendInt32(lastDelta ?? values.length - 1)
    .appendInt64(timestamp)
    .appendInt64(BigInt(APPENDED_AT))
    .appendInt64(producerId)
    .appendInt16(0)
    .appendInt32(0)
    .appendInt32(values.length)
    .append(pack(Buffer.concat(records))).buffer;
  const counted = Writer.create()
    .appendInt32(0)
    .appendInt8(2)
    .appendUnsignedInt32(crc32c(checked))
    .append(checked);
  return Writer.create().appendInt64(BigInt(baseOffset)).appendFrom(counted.prependLength()).buffer;
}

export const inTransaction = (producerId: bigint, ...values: string[]): BatchPlan => ({
  values,
  producerId,
  attributes: 0x10,
});

export const marker = (producerId: bigint, kind: 'abort' | 'commit'): BatchPlan => ({
  values: ['\0\0\0\0\0\0'],
  key: Buffer.from([0, 0, 0, kind === 'abort' ? 0 : 1]),
  producerId,
  attributes: 0x30,
});

/** The mock stores a batch as it is given, in partition 0. */
export async function append(cluster: TestCluster, topic: string, ...plans: BatchPlan[]) {
  const socket = net.connect(Number(cluster.brokers[0].split(':')[1]), '127.0.0.1');
  for (const plan of plans) {
    const header = Writer.create().appendInt16(0).appendInt16(7).appendInt32(1).appendString('test', false);
    const request = header.appendString(null, false).appendInt16(-1).appendInt32(1000);
    request
      .appendInt32(1)
      .appendString(topic, false)
      .appendInt32(1)
      .appendInt32(0)
      .appendBytes(batchOf(plan), false);
    send(socket, request.buffer);
    await once(socket, 'data');
  }
  socket.destroy();
}

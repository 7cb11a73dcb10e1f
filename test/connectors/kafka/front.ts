import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { metadataV12, Reader, Writer } from '@platformatic/kafka';
import { onTestFinished } from 'vitest';
import { parseFetchAnswer } from '../../../src/connectors/kafka/client/fetch-answer.ts';
import type { TestCluster } from '../../support/kafka.ts';
import { FETCH, LIST_OFFSETS, METADATA, PRODUCE } from './harness.ts';

const [SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE] = [17, 18, 36];

/** What the mock lacks. A test may change it at any time. */
interface Additions {
  /** Clients see only so many partitions. */
  partitions?: number;
  aborted?: { producerId: bigint; firstOffset: number }[];
  /** Where an open transaction begins. For a topic with one partition, as is `offsetsByTime`. */
  stableEnd?: number;
  offsetsByTime?: Record<number, number>;
  maxProduceBytes?: number;
  /** What a PLAIN login must send. */
  login?: string;
  tls?: tls.TlsOptions;
}

/** A new topic behind a proxy that stands for its only broker, and adds to the mock's answers. */
export async function topicBehindFront(cluster: TestCluster, partitions: number, additions: Additions = {}) {
  const topic = await cluster.topic(partitions);
  for (let partition = 1; partition < partitions; partition++)
    await cluster.mock('partition_set_leader', topic, partition, 1);
  const sockets: net.Socket[] = [];
  const serve = (client: net.Socket) => {
    const broker = net.connect(Number(cluster.brokers[0].split(':')[1]), '127.0.0.1');
    sockets.push(client, broker);
    for (const socket of [client, broker])
      socket
        .setNoDelay()
        .on('error', () => undefined)
        .on('close', () => (client.destroy(), broker.destroy()));
    const requests = new Map<number, Buffer>();
    let isLoggedIn = front.login === undefined;
    onFrames(client, (request) => {
      const [apiKey, id] = [request.readInt16BE(0), request.readInt32BE(4)];
      const reply = (body: Writer) => send(client, Writer.create().appendInt32(id).appendFrom(body).buffer);
      if (apiKey === SASL_HANDSHAKE) {
        const code = request.includes('PLAIN') ? 0 : 33;
        return reply(Writer.create().appendInt16(code).appendInt32(1).appendString('PLAIN', false));
      }
      if (apiKey === SASL_AUTHENTICATE) {
        isLoggedIn = request.includes(`${front.login}\0`);
        const outcome = Writer.create()
          .appendTaggedFields()
          .appendInt16(isLoggedIn ? 0 : 58);
        return reply(
          outcome.appendString(null).appendBytes(Buffer.alloc(0)).appendInt64(0n).appendTaggedFields(),
        );
      }
      if (!isLoggedIn && apiKey !== API_VERSIONS) return client.destroy();
      if (apiKey === PRODUCE && request.length > (front.maxProduceBytes ?? Infinity))
        return reply(tooLarge(topic));
      if (apiKey === FETCH) front.fetches++;
      requests.set(id, request);
      send(broker, request);
    });
    onFrames(broker, (answer) => {
      const request = requests.get(answer.readInt32BE(0))!;
      const change = { [METADATA]: metadata, [FETCH]: fetched, [LIST_OFFSETS]: offsets }[
        request.readInt16BE(0)
      ];
      send(client, change ? change(answer, front, port, request) : answer);
    });
  };
  const server = additions.tls ? tls.createServer(additions.tls, serve) : net.createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as net.AddressInfo;
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())));
  const front = { ...additions, topic, brokers: [`127.0.0.1:${port}`], fetches: 0 };
  return front;
}

export function send(socket: net.Socket, frame: Buffer) {
  socket.write(Writer.create().append(frame).prependLength().buffer);
}

function onFrames(socket: net.Socket, take: (frame: Buffer) => unknown) {
  let bytes = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    bytes = Buffer.concat([bytes, chunk]);
    while (bytes.length >= 4 && bytes.length >= 4 + bytes.readUInt32BE(0)) {
      const end = 4 + bytes.readUInt32BE(0);
      take(bytes.subarray(4, end));
      bytes = bytes.subarray(end);
    }
  });
}

/** After the id of the request, and no tags. */
const bodyOf = (answer: Buffer) => Reader.from(answer.subarray(5));
const headOf = (answer: Buffer) => Writer.create().append(answer.subarray(0, 5)).appendInt32(0);

function metadata(answer: Buffer, { partitions }: Additions, port: number) {
  return headOf(answer)
    .appendArray([1], (w, id) =>
      w.appendInt32(id).appendString('127.0.0.1').appendInt32(port).appendString(null),
    )
    .appendString('front')
    .appendInt32(1)
    .appendArray(metadataV12.parseResponse(0, 3, 12, bodyOf(answer)).topics, (w, topic) => {
      w.appendInt16(0).appendString(topic.name).appendUUID(topic.topicId).appendBoolean(false);
      w.appendArray(topic.partitions.slice(0, partitions), (w, { partitionIndex, leaderId, leaderEpoch }) => {
        const noReplicas = Buffer.from([1, 1, 1]);
        w.appendInt16(0)
          .appendInt32(partitionIndex)
          .appendInt32(leaderId)
          .appendInt32(leaderEpoch)
          .append(noReplicas);
      }).appendInt32(0);
    })
    .appendTaggedFields().buffer;
}

function fetched(answer: Buffer, { aborted, stableEnd }: Additions) {
  if (!aborted) return answer;
  const [it] = parseFetchAnswer(0, 1, 13, bodyOf(answer)).partitions;
  const end = BigInt(stableEnd ?? it.stableEnd);
  const isStable = it.batches.length > 0 && it.batches.readBigInt64BE(0) < end;
  const partition = (w: Writer) =>
    w
      .appendInt32(it.partition)
      .appendInt16(it.errorCode)
      .appendInt64(BigInt(it.stableEnd))
      .appendInt64(end)
      .appendInt64(0n)
      .appendArray(aborted, (w, { producerId, firstOffset }) =>
        w.appendInt64(producerId).appendInt64(BigInt(firstOffset)),
      )
      .appendInt32(-1)
      .appendBytes(isStable ? it.batches : Buffer.alloc(0));
  return headOf(answer)
    .appendInt16(0)
    .appendInt32(0)
    .appendArray([it], (w) => w.appendUUID(it.topicId).appendArray([it], partition))
    .appendTaggedFields().buffer;
}

/** Both the request and the answer end with their only partition. */
function offsets(answer: Buffer, { stableEnd, offsetsByTime }: Additions, _port: number, request: Buffer) {
  const time = Number(request.readBigInt64BE(request.length - 8));
  const isolation = request[10 + request.readInt16BE(8) + 4];
  const offset = time === -1 && isolation === 1 ? stableEnd : offsetsByTime?.[time];
  if (offset !== undefined) answer.writeBigInt64BE(BigInt(offset), answer.length - 12);
  return answer;
}

function tooLarge(topic: string) {
  const partition = Writer.create().appendInt32(0).appendInt16(10).append(Buffer.alloc(24, 0xff));
  return Writer.create()
    .appendInt32(1)
    .appendString(topic, false)
    .appendInt32(1)
    .appendFrom(partition)
    .appendInt32(0);
}

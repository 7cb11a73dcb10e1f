import type { Reader } from '@platformatic/kafka';

/** What a broker has sent of one partition. */
export interface Fetched {
  readonly topicId: string;
  readonly partition: number;
  readonly errorCode: number;
  /** Every transaction before this offset has ended. */
  readonly stableEnd: number;
  readonly aborted: readonly { readonly producerId: bigint; readonly firstOffset: number }[];
  /** Record batches as they are stored. The last may be cut short. */
  readonly batches: Buffer;
}

export interface FetchAnswer {
  readonly errorCode: number;
  readonly partitions: readonly Fetched[];
}

/** Reads version 13. Unlike the client's parser it leaves the batches packed, so that memory stays bounded. */
export function parseFetchAnswer(_id: number, _key: number, _version: number, reader: Reader): FetchAnswer {
  const list = <T>(read: () => T): T[] =>
    Array.from({ length: Math.max(reader.readUnsignedVarInt() - 1, 0) }, () => {
      const item = read();
      for (let tags = reader.readUnsignedVarInt(); tags > 0; tags--) {
        reader.readUnsignedVarInt();
        reader.skip(reader.readUnsignedVarInt());
      }
      return item;
    });
  const readPartition = (topicId: string): Fetched => {
    const [partition, errorCode] = [reader.readInt32(), reader.readInt16()];
    const [, stableEnd] = [reader.readInt64(), reader.readInt64(), reader.readInt64()];
    const aborted = list(() => ({ producerId: reader.readInt64(), firstOffset: Number(reader.readInt64()) }));
    // The preferred replica, which is for clients that name a rack.
    reader.skip(4);
    const batches = reader.readNullableBytes() ?? Buffer.alloc(0);
    return { topicId, partition, errorCode, stableEnd: Number(stableEnd), aborted, batches };
  };
  const [, errorCode] = [reader.readInt32(), reader.readInt16(), reader.readInt32()];
  const topics = list(() => {
    const topicId = reader.readUUID();
    return list(() => readPartition(topicId));
  });
  return { errorCode, partitions: topics.flat() };
}

import { EventEmitter } from 'node:events';
import { deserialize, serialize } from 'node:v8';
import type { Port } from '../../platform.ts';
import type { Channel } from './channel.ts';
import { lengthPrefix, messageSplitter } from './length-prefixed.ts';

/** Flink's RPC refuses a message of over 10 MB. */
const RPC_CHUNK_BYTES = 2 ** 20;
const FINISH = 'finish';

/** Provides ports to the other children. The JobManager relays their messages. */
export class Rpc {
  readonly #inboxes = new Map<number, (piece: Buffer) => void>();

  constructor(private readonly channel: Channel) {
    channel.on('rpc', (from, piece) => this.#inboxes.get(from)!(piece));
  }

  /** Call it before the channel listens. */
  portTo(address: number): Port & EventEmitter {
    const port = Object.assign(new EventEmitter(), {
      postMessage: (message: unknown) => this.#send(address, message),
    });
    const receive = (bytes: Buffer): void => {
      const message: unknown = deserialize(bytes);
      if (message === FINISH) this.channel.send('finish');
      else port.emit('message', message);
    };
    this.#inboxes.set(address, messageSplitter(receive));
    return port;
  }

  /** Has a child tell its operator that the job is over. */
  finish(address: number): void {
    this.#send(address, FINISH);
  }

  #send(address: number, message: unknown): void {
    const body = serialize(message);
    const bytes = Buffer.concat([lengthPrefix(body.length), body]);
    for (let at = 0; at < bytes.length; at += RPC_CHUNK_BYTES)
      this.channel.send('rpc', address, bytes.subarray(at, at + RPC_CHUNK_BYTES));
  }
}

import { TailraceError } from '../../../base/errors.ts';
import type { Connection, PinnedServer } from './connection.ts';
import { addressOf } from './server-error.ts';

/** Enough to come round again behind a load balancer that takes its servers in turn. */
const MAX_ATTEMPTS = 16;

/**
 * Keeps connections on the server that the first of them reached. One address can lead to several, and a place in
 * the binlog of one says nothing of the rows of another.
 */
export class ServerPin {
  #identity: string | undefined;
  readonly #connections = new Set<Connection>();

  /** Connects until it reaches the pinned server. */
  async connect(open: () => Promise<Connection>): Promise<Connection> {
    for (let attempt = 1; ; attempt++) {
      const connection = await open();
      const identity = await identityOf(connection).catch((error: unknown) => {
        connection.close();
        throw error;
      });
      if (identity === (this.#identity ??= identity)) {
        this.#connections.add(connection);
        connection.onClose(() => this.#connections.delete(connection));
        return connection;
      }
      connection.close();
      if (attempt < MAX_ATTEMPTS) continue;
      throw new TailraceError(
        'transient',
        `${addressOf(connection.server)} led first to ${this.#identity} and then to ${identity}, but the binlog and ` +
          'the rows must come from one server. If that is a load balancer, set hostname and port to one server.',
      );
    }
  }

  /** Closes the connections, and lets the next one reach any server, as it must after a failover. */
  release(): void {
    for (const connection of this.#connections) connection.close();
    this.#identity = undefined;
  }
}

/** Options whose connections all reach the same server as this one. */
export async function pinnedTo(connection: Connection): Promise<PinnedServer> {
  if (connection.server.pin) return connection.server;
  const pin = new ServerPin();
  await pin.connect(() => Promise.resolve(connection));
  return { ...connection.server, pin };
}

/** The UUID alone will not do, because a copy of a data folder keeps it. */
async function identityOf(connection: Connection): Promise<string> {
  const [row] = await connection.query<{ host: string; port: number; id: number; uuid: string }>(
    'SELECT @@hostname AS host, @@port AS port, @@server_id AS id, @@server_uuid AS uuid',
  );
  return `${row!.host}:${row!.port} (server_id ${row!.id}, server_uuid ${row!.uuid})`;
}

import mysql from 'mysql2';
import net from 'node:net';
import { codeOf } from '../../../base/errors.ts';
import type { ServerOptions } from '../options.ts';
import { PacketStream } from './packet-stream.ts';
import { lostConnection, serverError } from './server-error.ts';

export interface PinnedServer extends ServerOptions {
  /** If present, all connections reach the same server. `ServerPin` implements it. */
  readonly pin?: { connect(open: () => Promise<Connection>): Promise<Connection>; release(): void };
}

/** How long a statement may go unanswered before the link is taken for dead. */
export const ANSWER_TIMEOUT_MS = 600_000;

/** Overrides every server default that could change what a query returns. */
const SESSION = `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1,
  transaction_isolation = 'REPEATABLE-READ', sql_select_limit = 18446744073709551615, sql_big_selects = 1,
  max_execution_time = 0, max_sort_length = 16384, sort_buffer_size = 67108864, net_write_timeout = 600
  /*!80030 , show_gipk_in_create_table_and_information_schema = ON */`;

/** A logged-in connection. The driver does the login, TLS and ordinary queries. */
export class Connection {
  private constructor(
    readonly server: PinnedServer,
    private readonly driver: mysql.Connection,
    private readonly socket: net.Socket,
    readonly encrypted: boolean,
  ) {}

  /** The connection ends, at the latest, when `signal` is aborted. */
  static open(server: PinnedServer, signal: AbortSignal): Promise<Connection> {
    const open = (): Promise<Connection> => Connection.#openAny(server, signal);
    return server.pin ? server.pin.connect(open) : open();
  }

  static async #openAny(server: ServerOptions, signal: AbortSignal): Promise<Connection> {
    try {
      return await Connection.#logIn(server, server.tls.mode !== 'DISABLED', signal).catch(
        (error: unknown) => {
          if (server.tls.mode !== 'PREFERRED' || codeOf(error) !== 'HANDSHAKE_NO_SSL_SUPPORT') throw error;
          return Connection.#logIn(server, false, signal);
        },
      );
    } catch (error) {
      throw serverError(server, error);
    }
  }

  static async #logIn(server: ServerOptions, encrypted: boolean, signal: AbortSignal): Promise<Connection> {
    if (signal.aborted) throw lostConnection(server, 'it was closed');
    const { hostname: host, port, tls } = server;
    const socket = net.connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 10_000 });
    const destroy = (): void => void socket.destroy();
    signal.addEventListener('abort', destroy);
    socket.once('close', () => signal.removeEventListener('abort', destroy));
    // Node checks a certificate against this field when the host is an address, and else against "localhost".
    Object.assign(socket, { _host: host });
    const { mode, ...pem } = tls;
    const ssl = {
      ...pem,
      rejectUnauthorized: mode.startsWith('VERIFY'),
      verifyIdentity: mode === 'VERIFY_IDENTITY',
    };
    const driver = mysql.createConnection({
      stream: socket,
      host,
      port,
      user: server.username,
      password: server.password(),
      ssl: encrypted ? ssl : undefined,
      allowPublicKeyRetrieval: server.allowPublicKeyRetrieval,
      connectTimeout: server.connectTimeoutMs,
      charset: 'utf8mb4',
      flags: ['-LOCAL_FILES'],
      disableEval: true,
    });
    // An error while idle is reported by the next query.
    driver.on('error', () => undefined);
    const connection = new Connection(server, driver, socket, encrypted);
    try {
      await new Promise<void>((resolve, reject) =>
        driver.connect((error) => (error ? reject(error) : resolve())),
      );
      await connection.query(SESSION);
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** Values are escaped into the `?` marks. */
  query<Row>(sql: string, values?: string[]): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      // The driver's own timeout outlives a connection that ends, and would keep the process alive.
      const timer = setTimeout(() => {
        reject(lostConnection(this.server, 'a query went unanswered'));
        this.close();
      }, ANSWER_TIMEOUT_MS);
      this.driver.query(sql, values, (error, rows) => {
        clearTimeout(timer);
        if (error) reject(serverError(this.server, error));
        else resolve(rows as Row[]);
      });
    });
  }

  /**
   * Takes the socket from the driver, for good. Rows are then decoded straight into columns, at a
   * fraction of the driver's cost. This reaches into the driver, which is why its version is pinned.
   */
  takeOver(): PacketStream {
    const { stream } = this.driver as unknown as { stream: net.Socket };
    return new PacketStream(stream.removeAllListeners('data'), this.server, () => this.close());
  }

  onClose(listener: () => void): void {
    this.socket.once('close', listener);
  }

  close(): void {
    // Saying goodbye keeps the server from counting an aborted connection; a busy one just hangs up.
    const { stream } = this.driver as unknown as { stream: net.Socket };
    if (stream.writable) stream.write(Buffer.of(1, 0, 0, 0, 1));
    stream.destroy();
    this.socket.destroy();
  }
}

import type { NamePattern } from '../../cdc/table-pattern.ts';

export const TLS_MODES = ['DISABLED', 'PREFERRED', 'REQUIRED', 'VERIFY_CA', 'VERIFY_IDENTITY'] as const;

export interface TlsOptions {
  readonly mode: (typeof TLS_MODES)[number];
  /** PEM text. */
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface ServerOptions {
  readonly hostname: string;
  readonly port: number;
  readonly username: string;
  /** A function, so that printing the options cannot show it. */
  readonly password: () => string;
  readonly tls: TlsOptions;
  readonly allowPublicKeyRetrieval: boolean;
  readonly serverId: number;
  readonly connectTimeoutMs: number;
  /** Reconnections in a row, before the job restarts from its checkpoint. */
  readonly maxRetries: number;
  readonly heartbeatMs: number;
  readonly chunkRows: number;
}

export interface CaptureOptions {
  readonly tables: readonly NamePattern[];
  readonly exclude: readonly NamePattern[];
  readonly losslessColumns: readonly NamePattern[];
  readonly tinyint1AsBoolean: boolean;
}

export interface MySqlOptions {
  readonly capture: CaptureOptions;
  /** A live server, or a folder of archived binlog files. */
  readonly from: ServerOptions | { readonly archive: string };
}

/** The way out of most dead ends. */
export const START_AGAIN = 'copy the tables again, with a new state directory and an empty warehouse';

import * as v from 'valibot';
import { refusal } from '../../base/errors.ts';
import {
  anyText,
  type EntriesFor,
  flag,
  integer,
  interval,
  optionsObject,
  type OptionsOf,
  pemText,
  someText,
} from '../../base/option-schema.ts';
import type { Duration } from '../../base/units.ts';
import {
  type OptionNames,
  randomServerId,
  SERVER_DEFAULTS,
  SERVER_RANGES,
  type ServerOptions,
  settleTls,
  TLS_MODES,
  type TlsMode,
} from './options.ts';

export interface Login {
  readonly hostname: string;
  /** Defaults to 3306. */
  readonly port?: number;
  readonly username: string;
  readonly password: string;
  /** `ca`, `cert` and `key` are the contents of PEM files. */
  readonly tls?: {
    /** Defaults to `'VERIFY_CA'` if there is a `ca`, and else to `'PREFERRED'`. */
    readonly mode?: TlsMode;
    readonly ca?: string | Uint8Array;
    readonly cert?: string | Uint8Array;
    readonly key?: string | Uint8Array;
  };
  /** Allows a first `caching_sha2_password` login without TLS. */
  readonly allowPublicKeyRetrieval?: boolean;
  /** For a login. Defaults to 30 s. */
  readonly connectTimeout?: Duration;
}

/** How a job spells the options. */
export const NAMES: OptionNames = {
  exclude: 'excludeTables',
  lossless: 'bytesColumns',
  serverId: 'serverId',
  chunkRows: 'chunkRows',
  allowPublicKeyRetrieval: 'allowPublicKeyRetrieval',
  'tls.mode': 'tls.mode',
  'tls.ca': 'tls.ca',
  'tls.cert': 'tls.cert',
  'tls.key': 'tls.key',
};

/** Messages show the host, so it must not be a URL, which can hold a password. */
const host = v.pipe(
  someText,
  v.check(
    (text) => !/[@/]|^[^:]*:[^:]*$/.test(text),
    'is more than a host. Give port, username and password as options of their own.',
  ),
);

const tls = optionsObject({
  mode: v.optional(v.picklist(TLS_MODES, `is not known. Give one of ${TLS_MODES.join(', ')}.`)),
  ca: v.optional(pemText),
  cert: v.optional(pemText),
  key: v.optional(pemText),
});

/** @internal Keeps Valibot out of the published declarations. */
export const LOGIN = {
  hostname: host,
  port: v.optional(integer(...SERVER_RANGES.port), SERVER_DEFAULTS.port),
  username: someText,
  password: anyText,
  tls: v.optional(tls, {}),
  allowPublicKeyRetrieval: v.optional(flag, SERVER_DEFAULTS.allowPublicKeyRetrieval),
  connectTimeout: v.optional(interval, SERVER_DEFAULTS.connectTimeoutMs),
} satisfies EntriesFor<Login>;

/** @internal */
export function serverOf(login: OptionsOf<typeof LOGIN>): ServerOptions {
  const { hostname, port, username, password, allowPublicKeyRetrieval } = login;
  return {
    ...SERVER_DEFAULTS,
    names: NAMES,
    hostname,
    port,
    username,
    password: () => password,
    tls: settleTls(login.tls, NAMES, (_, message) => refusal(message)),
    allowPublicKeyRetrieval,
    serverId: randomServerId(),
    connectTimeoutMs: login.connectTimeout,
  };
}

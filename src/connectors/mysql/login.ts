import { refusal } from '../../base/errors.ts';
import { pemText } from '../../base/options.ts';
import type { Duration } from '../../base/units.ts';
import { anyText, boolean, integer, interval, OptionBag, someText } from './option-bag.ts';
import {
  type OptionNames,
  randomServerId,
  SERVER_DEFAULTS,
  SERVER_RANGES,
  type ServerOptions,
  settleTls,
  TLS_MODES,
  type TlsMode,
  type TlsOptions,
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

export function readLogin(options: OptionBag): ServerOptions {
  const hostname = options.required('hostname', host);
  const username = options.required('username', someText);
  const password = options.required('password', anyText);
  return {
    ...SERVER_DEFAULTS,
    names: NAMES,
    hostname,
    port: options.optional('port', integer(...SERVER_RANGES.port)) ?? SERVER_DEFAULTS.port,
    username,
    password: () => password,
    tls: settleTls(options.optional('tls', tls) ?? {}, NAMES, (_, message) => refusal(message)),
    allowPublicKeyRetrieval:
      options.optional(NAMES.allowPublicKeyRetrieval, boolean) ?? SERVER_DEFAULTS.allowPublicKeyRetrieval,
    serverId: randomServerId(),
    connectTimeoutMs: options.optional('connectTimeout', interval) ?? SERVER_DEFAULTS.connectTimeoutMs,
  };
}

function host(value: unknown, name: string): string {
  const text = someText(value, name);
  // Messages show the host, and a URL can hold a password.
  if (!/[@/]|^[^:]*:[^:]*$/.test(text)) return text;
  throw refusal(`${name} is more than a host. Give port, username and password as options of their own.`);
}

function tls(value: unknown, name: string): Partial<TlsOptions> {
  const options = new OptionBag(value, name);
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((part) => options.optional(part, pemText));
  const mode = options.optional('mode', tlsMode);
  options.refuseOthers();
  return { mode, ca, cert, key };
}

function tlsMode(value: unknown, name: string): TlsMode {
  const mode = TLS_MODES.find((known) => known === value);
  if (mode) return mode;
  throw refusal(`${name} is not known. Give one of ${TLS_MODES.join(', ')}.`);
}

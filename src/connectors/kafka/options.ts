import { refusal } from '../../base/errors.ts';
import { checkOptions, pemText } from '../../base/options.ts';
import { type Duration, parseInteger, parseInterval } from '../../base/units.ts';
import { show } from '../../base/user-code.ts';

const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const;
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4'] as const;
export type Compression = (typeof COMPRESSIONS)[number];

type Pem = string | Uint8Array;

export interface Sasl {
  readonly mechanism: (typeof MECHANISMS)[number];
  readonly username: string;
  readonly password: string;
}

/** How to reach a Kafka cluster. */
export interface ClusterOptions {
  /** Some of its brokers, each as `host:port`. */
  readonly brokers: readonly string[];
  /** `true` trusts the authorities that Node does. `ca`, `cert` and `key` are the contents of PEM files. */
  readonly tls?: boolean | { readonly ca?: Pem; readonly cert?: Pem; readonly key?: Pem };
  readonly sasl?: Sasl;
  /** For a connection, and for each request. Defaults to 30 s. */
  readonly timeout?: Duration;
  /** Further tries of a request in a row, before the job restarts from its checkpoint. Defaults to 5. */
  readonly retries?: number;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface ClusterSettings {
  readonly brokers: readonly Address[];
  /** A function, so that printing the settings shows none. */
  readonly secrets: () => { tls?: Record<string, string>; sasl?: Sasl };
  readonly timeoutMs: number;
  readonly retries: number;
}

/** Checks the options of a connector that also takes the `others`. No error shows what could be a secret. */
export function clusterSettings(options: ClusterOptions, others: readonly string[]): ClusterSettings {
  checkQuietly(options, ['brokers', ...others, 'tls', 'sasl', 'timeout', 'retries'], 'it');
  const { brokers, tls = false, sasl, timeout = '30s', retries = 5 } = options;
  if (!Array.isArray(brokers) || brokers.length === 0)
    throw refusal("brokers is not an array of brokers. Write ['host:9092'].");
  const secrets = {
    tls: tls === false ? undefined : tlsOf(tls),
    sasl: sasl === undefined ? sasl : saslOf(sasl),
  };
  return {
    brokers: brokers.map(addressOf),
    secrets: () => secrets,
    timeoutMs: parseInterval(timeout, 'timeout'),
    retries: parseInteger(retries, 'retries', 0, 1000),
  };
}

export function topicName(name: unknown, option: string): string {
  if (typeof name === 'string' && /^[\w.-]{1,249}$/.test(name)) return name;
  throw refusal(
    `${option} holds ${show(name)}. Give a topic's whole name: letters, digits, ".", "_" and "-".`,
  );
}

export function oneOf<const Choice>(value: unknown, choices: readonly Choice[], option: string): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw refusal(`${option} is ${show(value)}. Give one of ${choices.map(show).join(', ')}.`);
}

function checkQuietly(options: unknown, known: readonly string[], owner: string): void {
  if (typeof options !== 'object' || options === null)
    throw refusal(`${owner} takes an object. Give one with ${known.join(', ')}.`);
  checkOptions(options, known, owner);
}

function addressOf(broker: unknown, index: number): Address {
  const parts = typeof broker === 'string' && /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(broker.trim());
  if (!parts)
    throw refusal(
      `brokers[${index}] is not one host and port. Write 'host:9092', with no protocol or login, and each broker as an entry of its own.`,
    );
  return {
    host: parts[1] ?? parts[2]!,
    port: parseInteger(parts[3]!, `The port of brokers[${index}]`, 1, 65535),
  };
}

function tlsOf(tls: NonNullable<ClusterOptions['tls']>): Record<string, string> {
  if (tls === true) return {};
  checkQuietly(tls, ['ca', 'cert', 'key'], 'tls');
  const given = Object.entries(tls).filter(([, pem]) => pem !== undefined);
  const pems = Object.fromEntries(given.map(([name, pem]) => [name, pemText(pem, `tls.${name}`)]));
  if ('cert' in pems !== 'key' in pems) throw refusal('tls has only one of cert and key. Give both.');
  return pems;
}

function saslOf(sasl: Sasl): Sasl {
  checkQuietly(sasl, ['mechanism', 'username', 'password'], 'sasl');
  if (!MECHANISMS.includes(sasl.mechanism))
    throw refusal(`sasl.mechanism is not supported. Give one of ${MECHANISMS.join(', ')}.`);
  for (const name of ['username', 'password'] as const) {
    if (typeof sasl[name] !== 'string' || sasl[name] === '')
      throw refusal(
        `sasl.${name} is missing or not text. If it comes from the environment, set that variable.`,
      );
  }
  return { ...sasl };
}

import { TailraceError } from '../../base/errors.ts';
import { checkOptions } from '../../base/options.ts';
import { type Duration, parseInteger, parseInterval } from '../../base/units.ts';

/** How to reach S3. What is left out comes from the AWS environment variables, profile or role. */
export interface S3Options {
  /** Such as `http://127.0.0.1:9000`. A host without a scheme is reached over HTTPS. */
  readonly endpoint?: string;
  readonly region?: string;
  readonly accessKey?: string;
  readonly secretKey?: string;
  readonly sessionToken?: string;
  /** Name the bucket in the path, and not in the host name. The default for an endpoint outside AWS. */
  readonly pathStyle?: boolean;
  /** How many times one request is repeated after a failure that can pass. Defaults to 8. */
  readonly retries?: number;
  /** How long a connection may stay silent. Defaults to `'30s'`. */
  readonly timeout?: Duration;
  /** Defaults to 50. */
  readonly maxConnections?: number;
  /** The size of the parts of a large upload. Defaults to 8 MiB. */
  readonly partBytes?: number;
}

type Defaulted = 'retries' | 'maxConnections' | 'partBytes';

/** Options that have been checked. */
export type S3Settings = Omit<S3Options, 'timeout'> &
  Required<Pick<S3Options, Defaulted>> & { readonly timeoutMs: number };

const TEXTS = ['endpoint', 'region', 'accessKey', 'secretKey', 'sessionToken'] as const;
const NAMES = [...TEXTS, 'pathStyle', 'retries', 'timeout', 'maxConnections', 'partBytes'];
const MIB = 2 ** 20;

/** `label` turns an option's name into where the user finds it. No error quotes a credential or an endpoint. */
export function s3Settings(
  options: S3Options,
  label: (name: keyof S3Options) => string = (name) => `s3.${name}`,
): S3Settings {
  const refuse = (message: string): TailraceError => new TailraceError('config', message);
  if (typeof options !== 'object') throw refuse(`s3 must be an object with some of ${NAMES.join(', ')}.`);
  checkOptions(options, NAMES, 's3');
  for (const name of TEXTS) {
    const text: unknown = options[name];
    if (
      text !== undefined &&
      (typeof text !== 'string' || !/^[^\p{Cc}]+$/u.test(text) || text !== text.trim())
    )
      throw refuse(
        `${label(name)} must be one line of text, with no blanks around it. Mend it, or remove it.`,
      );
  }
  const { timeout = '30s', ...given } = options;
  const { endpoint, region, accessKey, secretKey, sessionToken, pathStyle } = given;
  if ((accessKey ?? secretKey ?? sessionToken) && !(accessKey && secretKey)) {
    throw refuse(
      `${label(accessKey ? 'secretKey' : 'accessKey')} is missing. Give both keys, or no credentials to use the usual AWS ones.`,
    );
  }
  if (region !== undefined && !/^[a-z\d]([a-z\d-]*[a-z\d])?$/i.test(region))
    throw refuse(`${label('region')} is not the name of a region. Give one such as eu-west-1.`);
  if (pathStyle !== undefined && typeof pathStyle !== 'boolean')
    throw refuse(`${label('pathStyle')} must be true or false.`);
  return {
    ...given,
    endpoint:
      endpoint && checkEndpoint(hasScheme(endpoint) ? endpoint : `https://${endpoint}`, label('endpoint')),
    retries: parseInteger(given.retries ?? 8, label('retries'), 0, 1000),
    timeoutMs: parseInterval(timeout, label('timeout')),
    maxConnections: parseInteger(given.maxConnections ?? 50, label('maxConnections'), 1, 10_000),
    // S3 takes no smaller parts.
    partBytes: parseInteger(
      given.partBytes ?? 8 * MIB,
      `${label('partBytes')}, in bytes,`,
      5 * MIB,
      1024 * MIB,
    ),
  };
}

export const hasScheme = (endpoint: string): boolean => endpoint.includes('://');

export function checkEndpoint(endpoint: string, name: string): string {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !(url.username || url.password || url.search || url.hash))
    return endpoint;
  throw new TailraceError(
    'config',
    `${name} is not an endpoint. Give http:// or https://, a host and perhaps a port, with no credentials in it.`,
  );
}

import { messageOf } from '../base/errors.ts';
import { parseSize } from '../base/units.ts';
import { hasScheme, type S3Options, s3Settings } from '../storage/s3/options.ts';
import { boolean, integer, type Parse, someText } from './values.ts';
import type { KeyVerdict, YamlSection } from './yaml-section.ts';

/** Paimon hands the keys under any of these to Hadoop's S3A client, whose names they are. */
const PREFIXES = ['s3.', 's3a.', 'fs.s3a.'].map((prefix) => `catalog.properties.${prefix}`);

/** The spellings of each setting, the usual one first. */
const NAMES = {
  endpoint: ['endpoint'],
  region: ['region', 'endpoint.region'],
  accessKey: ['access-key', 'access.key'],
  secretKey: ['secret-key', 'secret.key'],
  sessionToken: ['session-token', 'session.token'],
  pathStyle: ['path.style.access', 'path-style-access'],
  tls: ['connection.ssl.enabled'],
  retries: ['retry.limit'],
  timeout: ['connection.timeout'],
  maxConnections: ['connection.maximum'],
  partBytes: ['multipart.size'],
} as const;
type Setting = keyof typeof NAMES;

/** Undefined if the sink has none. */
export function readS3Options(sink: YamlSection): S3Options | undefined {
  const keyOf = (setting: Setting): string | undefined => {
    const [key, other] = PREFIXES.flatMap((prefix) => NAMES[setting].map((name) => prefix + name)).filter(
      (it) => sink.has(it),
    );
    if (other) throw sink.error(other, `sink.${other} and sink.${key} are the same option. Remove one.`);
    return key;
  };
  const firstKey = (Object.keys(NAMES) as Setting[]).map(keyOf).find(Boolean);
  if (!firstKey) return undefined;
  const read = <T>(setting: Setting, parse: Parse<T>): T | undefined => {
    const key = keyOf(setting);
    return key === undefined ? undefined : sink.required(key, parse);
  };
  const count = integer(0, 2 ** 31);

  const [endpoint, tls] = [read('endpoint', someText), read('tls', boolean)];
  if (tls !== undefined && (endpoint ? hasScheme(endpoint) && tls !== /^https:/i.test(endpoint) : !tls)) {
    const key = keyOf('tls')!;
    throw sink.error(
      key,
      `sink.${key} is for an s3.endpoint without http:// or https://. Give one, or remove it.`,
    );
  }
  const options: S3Options = {
    endpoint: endpoint && tls === false && !hasScheme(endpoint) ? `http://${endpoint}` : endpoint,
    region: read('region', someText),
    accessKey: read('accessKey', someText),
    secretKey: read('secretKey', someText),
    sessionToken: read('sessionToken', someText),
    pathStyle: read('pathStyle', boolean),
    retries: read('retries', count),
    timeout: read('timeout', someText),
    maxConnections: read('maxConnections', count),
    partBytes: read('partBytes', parseSize),
  };
  try {
    s3Settings(options, (setting) => `sink.${keyOf(setting) ?? PREFIXES[0]! + NAMES[setting][0]}`);
  } catch (error) {
    throw sink.error(firstKey, messageOf(error));
  }
  return options;
}

/** For an S3 key that nothing has read. */
export const S3_VERDICT: KeyVerdict = {
  keys: [/^catalog\.properties\.(fs\.)?s3a?\./],
  remedy: `Remove it. The keys under ${PREFIXES[0]} are ${Object.values(NAMES)
    .map(([name]) => name)
    .join(', ')}.`,
};

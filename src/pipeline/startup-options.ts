import { TailraceError, unsupported } from '../base/errors.ts';
import { MAX_TIME_MS } from '../base/format.ts';
import { parseInteger } from '../base/units.ts';
import { type Startup, STARTUP_KEYS as KEYS } from '../connectors/mysql/startup/startup.ts';
import { anyText, integer, oneOf, someText } from './values.ts';
import type { YamlSection } from './yaml-section.ts';

const MODES = [
  'initial',
  'snapshot',
  'earliest-offset',
  'latest-offset',
  'specific-offset',
  'timestamp',
] as const;
const KEYS_OF_MODE = {
  'specific-offset': [KEYS.file, KEYS.offset, KEYS.gtids, KEYS.skipEvents, KEYS.skipRows],
  timestamp: [KEYS.epochMs],
};

/** A server's UUID, and then ranges, each run of which may follow a tag. */
const GTIDS_OF_SERVER =
  /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}((:[a-z_]\w{0,31})?:[1-9]\d{0,17}(-\d{1,18})?)+$/i;

/** Reads the `scan.startup.*` keys of the `source` block. */
export function readStartup(source: YamlSection): Startup {
  const mode = source.optional(KEYS.mode, oneOf(...MODES)) ?? 'initial';
  for (const [owner, keys] of Object.entries(KEYS_OF_MODE)) {
    const key = keys.find((it) => source.optional(it, anyText) !== undefined);
    if (key && owner !== mode)
      throw source.error(
        key,
        `${key} needs ${KEYS.mode}: ${owner}, and that is ${mode}. Set it, or remove the key.`,
      );
  }
  if (mode === 'specific-offset') return readSpecificOffset(source);
  if (mode !== 'timestamp') return { mode };
  return { mode, epochMs: source.required(KEYS.epochMs, integer(0, MAX_TIME_MS)) };
}

function readSpecificOffset(source: YamlSection): Startup {
  const mode = 'specific-offset';
  for (const key of [KEYS.skipEvents, KEYS.skipRows]) source.optional(key, noSkipping);
  const file = source.optional(KEYS.file, someText);
  const offset = source.optional(KEYS.offset, integer(0, 2 ** 32 - 1));
  const gtids = source.optional(KEYS.gtids, gtidSet);
  // Flink CDC's offsets have both forms. The GTIDs hold on a replica too.
  if (gtids !== undefined) return { mode, gtids };
  if (file !== undefined && offset !== undefined) return { mode, file, offset };
  throw source.error(
    KEYS.mode,
    `${mode} needs a place. Give ${KEYS.file} and ${KEYS.offset}, or ${KEYS.gtids}.`,
  );
}

function noSkipping(text: string, name: string): void {
  if (parseInteger(text, name, 0, Number.MAX_SAFE_INTEGER) === 0) return;
  throw unsupported(
    `${name}: ${text}`,
    'A transaction is read whole. Remove the key to read all of it, or give the position of the next one.',
  );
}

function gtidSet(text: string, name: string): string {
  // The server prints a line break after each comma, which its client shows as \n.
  const entries = text.split(/,(?:\\n)?/).map((entry) => entry.trim());
  const isBackwards = (part: string): boolean => {
    const [first, last = first] = part.split('-');
    return /^\d/.test(part) && BigInt(last!) < BigInt(first!);
  };
  const bad = entries.find(
    (entry) => !GTIDS_OF_SERVER.test(entry) || entry.split(':').slice(1).some(isBackwards),
  );
  if (bad === undefined) return entries.join();
  throw new TailraceError(
    'config',
    `${name} has "${bad}". Give a set as gtid_executed shows it, such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-19.`,
  );
}

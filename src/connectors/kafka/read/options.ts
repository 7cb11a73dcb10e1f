import * as v from 'valibot';
import { refusal } from '../../../base/errors.ts';
import {
  type EntriesFor,
  give,
  interval,
  oneOf,
  optionsObject,
  type OptionsOf,
  parsed,
  parseOptions,
  unchecked,
} from '../../../base/option-schema.ts';
import type { Duration } from '../../../base/units.ts';
import { show } from '../../../base/user-code.ts';
import { millisecondsOf } from '../../../operators/time/timestamps.ts';
import {
  CLUSTER,
  type ClusterOptions,
  clusterSettings,
  type ClusterSettings,
  topicName,
} from '../options.ts';

/** Which topics to read, and from where. */
export interface TopicsOptions extends ClusterOptions {
  readonly topics: readonly string[];
  /**
   * Where a topic begins that the state does not know: `'earliest'` (the default), `'latest'`, or a time as
   * milliseconds, a `Date` or ISO 8601 text with a zone.
   */
  readonly start?: 'earliest' | 'latest' | Date | number | `${number}-${string}`;
  /** How often to look for new partitions. Defaults to 30 s. */
  readonly discoverEvery?: Duration;
}

export interface TopicsSettings extends ClusterSettings {
  readonly topics: readonly string[];
  readonly start: 'earliest' | 'latest' | number;
  readonly discoverEveryMs: number;
}

/** What becomes of a tombstone or a truncation. */
type Handling = 'reject' | 'skip' | 'keep';

const handling = v.optional(oneOf<Handling>(['reject', 'skip', 'keep']), 'reject');
const noTopics = give("an array of names, such as ['orders']");

const start = parsed(v.unknown(), (given, name): TopicsSettings['start'] => {
  if (given === 'earliest' || given === 'latest') return given;
  const ms = millisecondsOf(given);
  if (ms >= 0) return ms;
  throw refusal(
    `${name} is ${show(given)}. Give 'earliest', 'latest', or a time since 1970 such as '2026-03-01T12:00:00Z'.`,
  );
});

const TOPICS = {
  ...CLUSTER,
  topics: v.pipe(v.array(topicName, noTopics), v.nonEmpty(noTopics)),
  start: v.optional(start, 'earliest'),
  discoverEvery: v.optional(interval, '30s'),
} satisfies EntriesFor<TopicsOptions>;

const MESSAGES = optionsObject({
  ...TOPICS,
  format: unchecked(),
  keyFormat: unchecked(),
  schema: unchecked(),
  tombstones: handling,
});

const DEBEZIUM = optionsObject({ ...TOPICS, truncations: handling });

export function messageSettings(given: unknown): TopicsSettings & { readonly tombstones: Handling } {
  const options = parseOptions(MESSAGES, given);
  return { ...topicsSettings(options), tombstones: options.tombstones };
}

export function debeziumSettings(given: unknown): TopicsSettings & { readonly truncations: Handling } {
  const options = parseOptions(DEBEZIUM, given);
  return { ...topicsSettings(options), truncations: options.truncations };
}

function topicsSettings(options: OptionsOf<typeof TOPICS>): TopicsSettings {
  const { topics, start, discoverEvery } = options;
  return { ...clusterSettings(options), topics: [...new Set(topics)], start, discoverEveryMs: discoverEvery };
}

import { refusal } from '../../../base/errors.ts';
import { type Duration, parseInterval } from '../../../base/units.ts';
import { show } from '../../../base/user-code.ts';
import { millisecondsOf } from '../../../operators/time/timestamps.ts';
import { type ClusterOptions, clusterSettings, type ClusterSettings, topicName } from '../options.ts';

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

/** Checks the options of a source that also takes the `others`. */
export function topicsSettings(options: TopicsOptions, others: readonly string[]): TopicsSettings {
  const cluster = clusterSettings(options, ['topics', 'start', ...others, 'discoverEvery']);
  const { topics, start = 'earliest', discoverEvery = '30s' } = options;
  if (!Array.isArray(topics) || topics.length === 0)
    throw refusal(`topics is ${show(topics)}. Give an array of names, such as ['orders'].`);
  return {
    ...cluster,
    topics: [...new Set(topics.map((name) => topicName(name, 'topics')))],
    start: start === 'earliest' || start === 'latest' ? start : startTime(start),
    discoverEveryMs: parseInterval(discoverEvery, 'discoverEvery'),
  };
}

function startTime(start: unknown): number {
  const ms = millisecondsOf(start);
  if (ms >= 0) return ms;
  throw refusal(
    `start is ${show(start)}. Give 'earliest', 'latest', or a time since 1970 such as '2026-03-01T12:00:00Z'.`,
  );
}

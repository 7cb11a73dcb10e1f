import { formatDuration } from '../../base/format.ts';

const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value: number): string => WHOLE.format(value);

export const rate = (perSecond: number): string =>
  `${SHORT.format(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond))}/s`;

export const percent = (share: number): string => `${Math.round(share * 100)}%`;

/** In UTC, as the log has it. */
export const timeOfDay = (ms: number): string => new Date(ms).toISOString().slice(11, 19);

/** In whole seconds, since the page is no fresher than that. */
export const age = (ms: number): string => (ms < 500 ? '0s' : formatDuration(Math.round(ms / 1000) * 1000));

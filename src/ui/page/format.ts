const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value: number): string => WHOLE.format(value);

export const rate = (perSecond: number): string =>
  `${SHORT.format(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond))}/s`;

export const percent = (share: number): string => `${Math.round(share * 100)}%`;

/** In UTC, as the log has it. */
export const timeOfDay = (ms: number): string => new Date(ms).toISOString().slice(11, 19);

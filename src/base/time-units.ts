export const SECONDS_PER_DAY = 86_400;
export const MILLIS_PER_DAY = 86_400_000;
export const NANOS_PER_MILLI = 1_000_000n;
export const NANOS_PER_SECOND = 1_000_000_000n;
export const NANOS_PER_DAY = 86_400_000_000_000n;

// These functions format numbers and times for people. The dashboard's page uses them too, so none may need Node.

/** The range of a `Date`, within which sums of times and durations stay exact. */
export const MAX_TIME_MS = 8.64e15;

/** Formats a time as a date, unless it is too near zero to be one. */
export function formatTime(ms: number): string {
  return Math.abs(ms) > 1e11 && Math.abs(ms) <= MAX_TIME_MS ? new Date(ms).toISOString() : String(ms);
}

/** `512 B`, `1.5 MB`, in powers of 1024. */
export function formatSize(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** `1,234 rows`, `1 row`. */
export function formatCount(count: number, noun: string): string {
  const digits = String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
  return `${digits} ${noun}${digits === '1' ? '' : 's'}`;
}

/** Where a pipeline begins while its state has no position. */
export type Startup = { readonly mode: 'initial' | 'snapshot' } | LogStartup;

/** A beginning in the binlog, without a snapshot. */
export type LogStartup =
  | { readonly mode: 'earliest-offset' | 'latest-offset' }
  | { readonly mode: 'specific-offset'; readonly file: string; readonly offset: number }
  | { readonly mode: 'specific-offset'; readonly gtids: string }
  | { readonly mode: 'timestamp'; readonly epochMs: number };

export const STARTUP_KEYS = {
  mode: 'scan.startup.mode',
  file: 'scan.startup.specific-offset.file',
  offset: 'scan.startup.specific-offset.pos',
  gtids: 'scan.startup.specific-offset.gtid-set',
  skipEvents: 'scan.startup.specific-offset.skip-events',
  skipRows: 'scan.startup.specific-offset.skip-rows',
  epochMs: 'scan.startup.timestamp-millis',
} as const;

export function startsInLog(startup: Startup | undefined): startup is LogStartup {
  return startup !== undefined && startup.mode !== 'initial' && startup.mode !== 'snapshot';
}

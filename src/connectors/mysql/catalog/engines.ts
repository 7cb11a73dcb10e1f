/** The engines whose rows the binlog does not show, each with the reason. */
export const UNLOGGED_ENGINES = {
  MERGE: 'its rows are those of other tables, and are logged under their names',
  FEDERATED: 'its rows are on another server, and change without being logged here',
  BLACKHOLE: 'the binlog has rows for it that it does not keep',
} as const;

export type UnloggedEngine = keyof typeof UNLOGGED_ENGINES;

/** Takes a name in upper case. Undefined for an engine that can be followed. */
export function unloggedEngine(name: string | undefined): UnloggedEngine | undefined {
  if (name === 'MRG_MYISAM') return 'MERGE';
  return name !== undefined && Object.hasOwn(UNLOGGED_ENGINES, name) ? (name as UnloggedEngine) : undefined;
}

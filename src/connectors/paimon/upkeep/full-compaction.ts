import type { Logger } from '../../../base/log.ts';
import type { CompactionResult, TableSize } from '../../../lake/compaction-choice.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { bytesOf } from '../compaction/pick.ts';
import type { CompactionSettings } from '../compaction/rewrite.ts';
import { takeLease } from '../format/consumers.ts';
import { recordCount } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { TableProperties } from '../options.ts';
import { alignTimePrecision, requireWritableFields, targetOf } from '../table-schema.ts';
import { settingsOf } from '../table-settings.ts';
import { Compactor, type Shards } from './compactor.ts';
import { Expiry } from './expiry.ts';

export const COMMAND_USER = 'tailrace-compaction';

/**
 * Makes each shard one sorted run without deleted rows or dropped columns. The table's writer may go on meanwhile, and
 * what it merges is left out. A table that says `write-only` has no one else to expire it.
 */
export async function compactTable(
  folder: TableFolder,
  schema: SchemaFile,
  signal: AbortSignal,
  log: Logger,
): Promise<CompactionResult> {
  const settings = await settingsForCommand(folder, schema);
  const release = await takeLease(folder, log);
  const result = await compactFully(new Compactor(folder, COMMAND_USER, log), settings, signal).finally(
    release,
  );
  const expiry = new Expiry(folder, (message) => log.warn(message), log);
  while (settings.writeOnly && (await expiry.run(settings.retention)) > 0) signal.throwIfAborted();
  return result;
}

/** The table's own settings. It throws if Tailrace cannot rewrite the table. */
export async function settingsForCommand(
  folder: TableFolder,
  schema: SchemaFile,
): Promise<CompactionSettings> {
  const settings = settingsOf(folder, new TableProperties(new Map()), schema);
  requireWritableFields(targetOf(folder.name, schema));
  await alignTimePrecision(folder, schema);
  return settings;
}

/** `isPurge` has it go on until it has merged all files that a shard has had at one time. */
export async function compactFully(
  compactor: Compactor,
  settings: CompactionSettings,
  signal: AbortSignal,
  isPurge = false,
): Promise<CompactionResult> {
  const before = sizeOf(await compactor.shards());
  let hasChanged = await compactor.lock(() => compactor.lookUp(settings));
  const left = await compactor.shards();
  const round = async (): Promise<boolean | undefined> => {
    if (isPurge) await compactor.lock(() => compactor.lookUp(settings));
    const outcome = await compactor.round(settings, signal, { left, isPurge });
    if (outcome === 'committed') return true;
    return outcome === 'overtaken' || (isPurge && left.size > 0) ? undefined : false;
  };
  while (await retryOnConflict(compactor.folder, round)) hasChanged = true;
  return { before, after: sizeOf(await compactor.shards()), hasChanged };
}

function sizeOf(shards: Shards): TableSize {
  const entries = [...shards.values()].flat();
  return { files: entries.length, bytes: bytesOf(entries), records: recordCount(entries) };
}

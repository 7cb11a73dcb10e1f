import type { Logger } from '../../../base/log.ts';
import type { CompactionResult, TableSize } from '../../../lake/compaction-choice.ts';
import { refuseDuringPurge } from '../../../lake/lease.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { bytesOf, untouchedRuns } from '../compaction/pick.ts';
import type { CompactionSettings } from '../compaction/rewrite.ts';
import { takeLease } from '../format/consumers.ts';
import { identityOf, recordCount } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { PURGE_LEASE, type TableFolder } from '../format/table-folder.ts';
import { TableProperties } from '../options.ts';
import { alignTimePrecision, requireWritableFields, targetOf } from '../table-schema.ts';
import { settingsOf } from '../table-settings.ts';
import { Compactor, type FullCompaction, type Shards } from './compactor.ts';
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
  await refuseDuringPurge(folder.store, PURGE_LEASE);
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

async function compactFully(
  compactor: Compactor,
  settings: CompactionSettings,
  signal: AbortSignal,
): Promise<CompactionResult> {
  const before = sizeOf(await compactor.shards());
  const hasLookedUp = await compactor.lock(() => compactor.lookUp(settings));
  const shards = await compactor.shards();
  const hasMerged = await runRounds(compactor, settings, signal, {
    left: new Set(shards.keys()),
    choose: (id, files) => untouchedRuns(files, shards.get(id)!),
    isPurge: false,
  });
  return { before, after: sizeOf(await compactor.shards()), hasChanged: hasLookedUp || hasMerged };
}

/**
 * Merges all records that each shard has now. The caller holds the lease that stops the writer's merges.
 *
 * The writer's lookups go on, and each rewrites level 1 while level 2 is taken. So a shard with level 1 first has the
 * levels above merged. The next lookup then moves its records up, and a second merge gets them there.
 */
export async function compactForPurge(
  compactor: Compactor,
  settings: CompactionSettings,
  signal: AbortSignal,
): Promise<void> {
  await compactor.lock(() => compactor.lookUp(settings));
  const again = new Set<string>();
  await runRounds(compactor, settings, signal, {
    left: new Set((await compactor.shards()).keys()),
    choose(id, files) {
      if (!settings.needsLookup || files.every(({ _FILE }) => _FILE._LEVEL !== 1)) return files;
      again.add(id);
      return files.filter(({ _FILE }) => _FILE._LEVEL > 1);
    },
    isPurge: true,
  });
  const unmoved = new Set([...(await compactor.shards()).values()].flat().map(identityOf));
  await runRounds(compactor, settings, signal, {
    left: again,
    choose: (_, files) => files.filter((entry) => entry._FILE._LEVEL > 1 || unmoved.has(identityOf(entry))),
    isPurge: true,
  });
}

/** Resolves to whether any round was committed. */
async function runRounds(
  compactor: Compactor,
  settings: CompactionSettings,
  signal: AbortSignal,
  full: FullCompaction,
): Promise<boolean> {
  for (let rounds = 0; ; rounds++) {
    const outcome = await retryOnConflict(compactor.folder, async () => {
      const ofRound = await compactor.round(settings, signal, full);
      return ofRound === 'overtaken' ? undefined : ofRound;
    });
    if (outcome === 'idle') return rounds > 0;
  }
}

function sizeOf(shards: Shards): TableSize {
  const entries = [...shards.values()].flat();
  return { files: entries.length, bytes: bytesOf(entries), records: recordCount(entries) };
}

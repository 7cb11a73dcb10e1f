import { formatCount, formatTime } from '../../base/format.ts';
import { stderrLogger as log } from '../../base/log.ts';
import { readCheckpointRecords } from '../../lake/checkpoint-record.ts';
import { type PlannedPurge, planPurge, purge as purgeTables } from '../../lake/purge/purge.ts';
import type { Remnant } from '../../lake/table-purge.ts';
import { readPipeline } from '../../pipeline/pipeline-file.ts';
import { pipelineState } from '../../replication/run/job.ts';
import { readSavedState } from '../../replication/run/saved-state.ts';
import { displayName } from '../../table/schema.ts';
import { EXIT_CODES, stopSignal } from '../exit.ts';
import type { StateFlag } from '../find-state.ts';
import { requirePipelineFile } from '../load-pipeline.ts';
import { printLine } from '../print.ts';

type Flags = StateFlag & { readonly table?: readonly string[]; readonly dryRun?: boolean };

const MAX_FILES_SHOWN = 20;
const OUT_OF_REACH =
  "Savepoints, backups, a bucket's older versions and the source's own log are out of its reach.";
const OTHER_TABLES =
  'The other tables keep their history, and a cascade or a rename may have left the same values there. Without --table, it takes them all.';

export default async function purge(file: string, flags: Flags): Promise<void> {
  const pipeline = await readPipeline(requirePipelineFile(file));
  const state = pipelineState(pipeline, flags.state);
  const saved = await readSavedState(state, pipeline);
  const tables = await planPurge(pipeline, saved, flags.table);
  const noState = `${state.locate()} holds no state of this pipeline, so no stored row is erased. Give --state.`;
  for (const { checkpoint, publishedAt, state: stateId } of await readCheckpointRecords(
    pipeline.sink,
    pipeline.name,
  ))
    if (publishedAt && stateId === saved?.stateId)
      printLine(`The present rows are those of checkpoint ${checkpoint}, published at ${publishedAt}.`);
  if (flags.dryRun) {
    for (const table of tables) printTable(table, 'would lose', table.history.remnants, 'would keep');
    printLine(
      saved
        ? `The state in ${state.locate()} would lose the stored rows that were deleted or replaced.`
        : noState,
    );
    return printLine('\nNothing was changed.');
  }

  const signal = stopSignal('Stopping. Purge again to finish.');
  let isWhole = true;
  try {
    await purgeTables(
      pipeline,
      tables,
      { state, log, signal },
      {
        state(outcome) {
          isWhole &&= outcome === 'purged';
          if (outcome === 'purged')
            return printLine(
              `The state in ${state.locate()} has lost the stored rows that were deleted or replaced.`,
            );
          printLine(
            outcome === 'absent'
              ? noState
              : `The state in ${state.locate()} keeps its deleted rows. ${STATE_REMEDIES[outcome]}`,
          );
        },
        table(table, remnants) {
          isWhole &&= remnants.length === 0;
          printTable(table, remnants.length === 0 ? 'has lost' : undefined, remnants, 'keeps');
        },
      },
    );
  } catch (error) {
    if (!signal.aborted) throw error;
    process.exitCode = EXIT_CODES.interrupted;
    return;
  }
  const count = formatCount(tables.length, 'table');
  printLine(
    isWhole
      ? `\nPurged ${count}: only the present rows are left. ${OUT_OF_REACH}`
      : '\nNot all could be removed.',
  );
  if (flags.table) printLine(OTHER_TABLES);
  if (!isWhole) process.exitCode = EXIT_CODES.failure;
}

/** Without `loses`, it prints only what stays. */
function printTable(
  { name, history }: PlannedPurge,
  loses: string | undefined,
  remnants: readonly Remnant[],
  keeps: string,
): void {
  const { snapshots, sinceMs, hasChangelog, tags } = history;
  const lost = [
    `${formatCount(snapshots, 'snapshot')}${sinceMs === undefined ? '' : ` back to ${formatTime(sinceMs)}`}`,
    ...(hasChangelog ? ['its changelog'] : []),
    ...(tags.length > 0 ? [`the ${tags.length === 1 ? 'tag' : 'tags'} ${tags.join(', ')}`] : []),
  ];
  if (loses && snapshots + tags.length > 0) printLine(`${displayName(name)} ${loses} ${lost.join('; ')}.`);
  for (const remnant of remnants) printLine(`${displayName(name)} ${keeps} ${remnantText(remnant)}`);
}

const STATE_REMEDIES = {
  busy: 'The pipeline may be running, but does not read or publish. Purge again once it does, or has stopped.',
  denied: 'Grant s3:DeleteObject, and purge again.',
} as const;

const FILE_REMEDIES = {
  foreign: 'that another program has written within a day. Delete them once it is done',
  'maybe-staged':
    "that no snapshot names, and that a run may have staged. Purge again with the pipeline's own --state",
  denied: 'that it may not delete. Grant s3:DeleteObject, and purge again',
} as const;

function remnantText(remnant: Remnant): string {
  switch (remnant.kind) {
    case 'branch':
      return `its branch ${remnant.name}. Delete that with the engine that made it, and purge again.`;
    case 'tag':
      return `the tag ${remnant.name}, which is newer than the purge or may not be deleted. Purge again to remove it.`;
    case 'snapshots':
      return 'its older snapshots, which could not be expired. Mend what the warnings above name, and purge again.';
    case 'reader':
      return `the snapshots that a reader has yet to read. Let it catch up, or if it is gone delete ${remnant.location}. Then purge again.`;
    case 'protected':
      return 'all of its history, because gc.enabled is false. Set it to true, and purge again.';
    case 'unfollowed':
      return 'the rows that it had when the pipeline last wrote it, also those that the source has deleted since. Select it again and run the pipeline, or delete it from the lake. Then purge again.';
    case 'incomplete':
      return 'the files of a copy that is not complete. Purge again once tailrace verify passes.';
    case 'pending':
      return 'the files of a commit that may not be published. Run the pipeline, and purge again.';
    case 'failure':
      return `its history, because of an error. ${remnant.error.message}`;
    case 'files': {
      const { why, locations } = remnant;
      const shown = locations.slice(0, MAX_FILES_SHOWN).map((location) => `\n  ${location}`);
      return `${formatCount(locations.length, 'file')} ${FILE_REMEDIES[why]}:${shown.join('')}`;
    }
  }
}

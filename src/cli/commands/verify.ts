import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { TailraceError } from '../../base/errors.ts';
import { printable, stderrLogger as log } from '../../base/log.ts';
import { formatCount } from '../../base/format.ts';
import { displayName, type TableName } from '../../cdc/schema.ts';
import { pipelineState } from '../../pipeline/job.ts';
import type { Pipeline } from '../../pipeline/file/pipeline-file.ts';
import { repair } from '../../pipeline/repair.ts';
import { readSavedState, type SavedState } from '../../pipeline/saved-state.ts';
import { verify as compare } from '../../pipeline/verify.ts';
import { LocalStore } from '../../storage/local-store.ts';
import { requireFit } from './check.ts';
import { loadPipeline } from '../load-pipeline.ts';
import { EXIT_CODES } from '../report.ts';
import { stopSignal } from '../stop-signal.ts';
import { PrintedReport } from '../verify-report.ts';

export interface VerifyFlags {
  readonly state?: string;
  readonly repair?: boolean;
}

const print = (line: string): void => void process.stdout.write(`${printable(line)}\n`);

export async function verify(file: string, flags: VerifyFlags): Promise<void> {
  const pipeline = await loadPipeline(file);
  const state = pipelineState(pipeline, flags.state);
  await requireFit(pipeline, state, { saved: await readSavedState(state, pipeline.name), hasRun: true });
  const saved = await readSavedState(state, pipeline.name);
  const noState = `${state.locate()} holds no state of this pipeline`;
  if (!saved && flags.repair)
    throw new TailraceError(
      'state',
      `${noState}. Give --state; or, if the state is lost, use tailrace run --resync.`,
    );
  if (!saved) log.warn(`${noState}, so changes that it has yet to copy count as differences. Give --state.`);

  const signal = stopSignal('Stopping.');
  const report = await compareAndPrint(pipeline, saved, signal);
  const { differing, unverified } = report;
  const summary = `${differing.length} of ${formatCount(report.tables, 'table')}`;
  if (differing.length > 0 && flags.repair) {
    await repair(pipeline, differing, { state, log, signal });
    // A resync is sure to mend rows, but the settings or the Paimon table may keep it from mending columns.
    const left =
      report.hasOtherSchema &&
      (await compareAndPrint(pipeline, await readSavedState(state, pipeline.name), signal));
    if (left && left.differing.length > 0)
      throw new TailraceError(
        'state',
        `${namesOf(left.differing)} could not be repaired. Use tailrace run --resync.`,
      );
    print(`\nRepaired ${summary}.`);
  } else if (differing.length > 0) {
    print(`\nFound differences in ${summary}. To mend them, run again with --repair.`);
    process.exitCode = EXIT_CODES.failure;
  } else if (unverified.length === 0)
    print(`\n${formatCount(report.tables, 'table')} compared: Paimon matches MySQL.`);
  if (unverified.length > 0)
    throw new TailraceError('state', `${namesOf(unverified)} could not be compared.`);
}

async function compareAndPrint(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  signal: AbortSignal,
): Promise<PrintedReport> {
  const report = new PrintedReport(print);
  const folder = await fs.mkdtemp(path.join(os.tmpdir(), 'tailrace-verify-'));
  try {
    const recent = await compare(pipeline, saved, { scratch: new LocalStore(folder), report, log, signal });
    if (recent > 0) log.info(`Allowed for ${formatCount(recent, 'row')} logged since the last checkpoint.`);
  } catch (error) {
    throw signal.aborted ? new TailraceError('transient', 'Interrupted.') : error;
  } finally {
    await fs.rm(folder, { recursive: true, force: true });
  }
  report.printWithheld();
  return report;
}

function namesOf(tables: readonly TableName[]): string {
  return tables.map(displayName).join(', ');
}

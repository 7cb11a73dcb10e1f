import { pipeline } from 'node:stream/promises';
import { codeOf } from '../../base/errors.ts';
import { stderrLogger } from '../../base/log.ts';
import { parseInteger } from '../../base/units.ts';
import { shownChanges, shownRows } from '../../connectors/paimon/read/display.ts';
import {
  requireSnapshot,
  retainedSnapshots,
  TableReader,
} from '../../connectors/paimon/read/table-reader.ts';
import { followedText } from '../follow.ts';
import { openTable } from '../open-table.ts';
import { type Format, formatChanges, formatRows } from '../read-formats.ts';
import { stopSignal } from '../stop-signal.ts';

export interface ReadFlags {
  snapshot?: string;
  changelog?: boolean;
  follow?: boolean;
  format: Format;
}

export async function read(tableDir: string, flags: ReadFlags): Promise<void> {
  const signal = flags.follow ? endOfFollowing() : undefined;
  const id =
    flags.snapshot === undefined
      ? undefined
      : parseInteger(flags.snapshot, '--snapshot', 1, Number.MAX_SAFE_INTEGER);
  const { folder, schema } = await openTable(tableDir);
  const chosen = id === undefined ? undefined : await requireSnapshot(folder, id);
  const table = new TableReader(folder, chosen ? await folder.schema(chosen.schemaId) : schema);
  if ((flags.changelog || flags.follow) && table.hasPartialChanges) {
    stderrLogger.warn(
      'this table has no changelog, so these are the rows that each commit added, without the old values. ' +
        'Create it with changelog-producer set to input to get every change.',
    );
  }
  const { format, changelog = false } = flags;
  if (signal) return print(followedText({ folder, schema, chosen, changelog, format }, signal));
  const text = changelog
    ? formatChanges(format, table.columns, shownChanges(table, chosen ? [chosen] : retainedSnapshots(folder)))
    : formatRows(format, table.columns, shownRows(table, chosen ?? (await folder.latestSnapshot())));
  await print(text);
}

/** A closed pipe shows only after a write, when the wait for the next snapshot may have begun. */
function endOfFollowing(): AbortSignal {
  const closed = new AbortController();
  process.stdout.once('error', () => closed.abort());
  return AbortSignal.any([closed.signal, stopSignal('Stopping.')]);
}

async function print(text: AsyncIterable<string>): Promise<void> {
  await pipeline(text, process.stdout, { end: false }).catch((error: unknown) => {
    // The reader, `head` for one, has seen enough.
    if (codeOf(error) !== 'EPIPE') throw error;
  });
}

import { pipeline } from 'node:stream/promises';
import { codeOf, refusal } from '../../base/errors.ts';
import { formatTime, MAX_TIME_MS } from '../../base/format.ts';
import { stderrLogger } from '../../base/log.ts';
import { parseInteger } from '../../base/units.ts';
import type { Column } from '../../table/schema.ts';
import type { Snapshot } from '../../connectors/paimon/format/metadata.ts';
import type { TableFolder } from '../../connectors/paimon/format/table-folder.ts';
import { FIRST_DETACHED_ID, tagsOf } from '../../connectors/paimon/format/tags.ts';
import { type Cell, shownChanges, shownRows } from '../../connectors/paimon/read/display.ts';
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
  tag?: string;
  tags?: boolean;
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
  const { folder, schema, snapshot: latest } = await openTable(tableDir);
  if (flags.tags) return print(formatRows(flags.format, TAG_COLUMNS, tagRows(folder)));
  const tagged = flags.tag === undefined ? undefined : await requireTag(folder, flags.tag);
  const chosen = id === undefined ? tagged : await requireSnapshot(folder, id);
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
    : formatRows(format, table.columns, shownRows(table, chosen ?? latest));
  await print(text);
}

const TAG_COLUMNS: readonly Column[] = [
  { name: 'tag', type: { name: 'STRING' }, nullable: false },
  { name: 'snapshot', type: { name: 'INT' }, nullable: true },
  { name: 'created', type: { name: 'STRING' }, nullable: true },
  { name: 'expires', type: { name: 'STRING' }, nullable: true },
];

async function* tagRows(folder: TableFolder): AsyncGenerator<Cell[][]> {
  const timeOf = (ms = Infinity): Cell => (ms <= MAX_TIME_MS ? formatTime(ms) : null);
  const tags = await tagsOf(folder);
  yield tags.map(({ name, snapshot, createdMs, expiresMs }) => [
    name,
    snapshot.id < FIRST_DETACHED_ID ? snapshot.id : null,
    timeOf(createdMs),
    timeOf(expiresMs),
  ]);
}

async function requireTag(folder: TableFolder, name: string): Promise<Snapshot> {
  const tag = (await tagsOf(folder)).find((it) => it.name === name);
  if (tag) return tag.snapshot;
  throw refusal(`The table at ${folder.store.locate()} has no tag ${name}. List its tags with --tags.`);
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

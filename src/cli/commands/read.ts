import { refusal, unsupported } from '../../base/errors.ts';
import { formatTime, MAX_TIME_MS } from '../../base/format.ts';
import { stderrLogger } from '../../base/log.ts';
import * as iceberg from '../../connectors/iceberg/table-reader.ts';
import { FIRST_DETACHED_ID, tagsOf } from '../../connectors/paimon/format/tags.ts';
import {
  requireSnapshot,
  retainedSnapshots,
  TableReader,
} from '../../connectors/paimon/read/table-reader.ts';
import { type ObjectStore } from '../../storage/object-store.ts';
import type { Column } from '../../table/schema.ts';
import { stopSignal } from '../exit.ts';
import { type IcebergLocation, openTable, type PaimonLocation } from '../open-table.ts';
import { printAll } from '../print.ts';
import {
  type Cell,
  displayRows,
  followedText,
  formatChanges,
  formatRows,
  mapBatches,
  type PrintFlags,
  shownChanges,
  shownRows,
} from '../read-formats.ts';

interface Flags extends PrintFlags {
  table?: string;
  snapshot?: number;
  tag?: string;
  tags?: boolean;
  changelog?: boolean;
  follow?: boolean;
}

export default async function read(tableDir: string, flags: Flags): Promise<void> {
  const signal = flags.follow ? stopSignal('Stopping.') : undefined;
  const found = await openTable(tableDir, flags.table);
  return found.format === 'paimon' ? readPaimon(found, flags, signal) : readIceberg(found, flags);
}

async function readIceberg({ name, table, metadata }: IcebergLocation, flags: Flags): Promise<void> {
  if (flags.changelog || flags.follow)
    throw unsupported(
      `--${flags.follow ? 'follow' : 'changelog'} on an Iceberg table`,
      'Leave it out: only Paimon keeps a changelog.',
    );
  const tags = iceberg.tagsOf(metadata);
  if (flags.tags)
    return printTags(
      flags,
      tags.map((tag) => ({
        ...tag,
        number: tag.snapshot['sequence-number'],
        createdMs: tag.snapshot['timestamp-ms'],
      })),
    );
  const tagged = chosenTag(tags, flags, table.store);
  const chosen = flags.snapshot === undefined ? tagged : iceberg.requireSnapshot(metadata, flags.snapshot);
  const reader = new iceberg.TableReader(name, table.store, metadata, chosen);
  await printAll(formatRows(flags, reader.target.columns, mapBatches(reader.rows(), displayRows)));
}

async function readPaimon(
  { folder, schema, snapshot: latest }: PaimonLocation,
  flags: Flags,
  signal: AbortSignal | undefined,
): Promise<void> {
  const tags = flags.tags || flags.tag !== undefined ? await tagsOf(folder) : [];
  if (flags.tags)
    return printTags(
      flags,
      tags.map((tag) => ({ ...tag, number: tag.snapshot.id < FIRST_DETACHED_ID ? tag.snapshot.id : null })),
    );
  const tagged = chosenTag(tags, flags, folder.store);
  const chosen = flags.snapshot === undefined ? tagged : await requireSnapshot(folder, flags.snapshot);
  const table = new TableReader(folder, chosen ? await folder.schema(chosen.schemaId) : schema);
  if ((flags.changelog || flags.follow) && table.hasPartialChanges) {
    stderrLogger.warn(
      'this table has no changelog, so these are the rows that each commit added, without the old values. ' +
        'Create it with changelog-producer set to input to get every change.',
    );
  }
  const { changelog = false } = flags;
  if (signal) return printAll(followedText({ ...flags, folder, schema, chosen, changelog, signal }));
  const text = changelog
    ? formatChanges(flags, table.columns, shownChanges(table, chosen ? [chosen] : retainedSnapshots(folder)))
    : formatRows(flags, table.columns, shownRows(table, chosen ?? latest));
  await printAll(text);
}

const TAG_COLUMNS: readonly Column[] = [
  { name: 'tag', type: { name: 'STRING' }, nullable: false },
  { name: 'snapshot', type: { name: 'INT' }, nullable: true },
  { name: 'created', type: { name: 'STRING' }, nullable: true },
  { name: 'expires', type: { name: 'STRING' }, nullable: true },
];

interface ListedTag {
  readonly name: string;
  /** Of its snapshot. */
  readonly number: number | null;
  readonly createdMs: number | undefined;
  readonly expiresMs: number;
}

function printTags(flags: Flags, tags: readonly ListedTag[]): Promise<void> {
  const timeOf = (ms = Infinity): Cell => (ms <= MAX_TIME_MS ? formatTime(ms) : null);
  const rows = tags.map(({ name, number, createdMs, expiresMs }) => [
    name,
    number,
    timeOf(createdMs),
    timeOf(expiresMs),
  ]);
  return printAll(formatRows(flags, TAG_COLUMNS, [rows]));
}

/** The snapshot that `--tag` names, if it is given. */
function chosenTag<Snapshot>(
  tags: readonly { readonly name: string; readonly snapshot: Snapshot }[],
  flags: Flags,
  table: ObjectStore,
): Snapshot | undefined {
  const tag = tags.find(({ name }) => name === flags.tag);
  if (tag || flags.tag === undefined) return tag?.snapshot;
  throw refusal(`The table at ${table.locate()} has no tag ${flags.tag}. List its tags with --tags.`);
}

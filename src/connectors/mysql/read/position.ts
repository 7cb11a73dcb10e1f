import { newerFormat, TailraceError } from '../../../base/errors.ts';
import { displayName, type TableName } from '../../../cdc/schema.ts';
import { MAIN_SPLIT, type SourceContext } from '../../../runtime/contracts/source.ts';
import type { BinlogReader } from '../binlog/binlog-reader.ts';
import type { Commit } from '../binlog/gtid-event.ts';
import type { Prepared } from '../binlog/xa.ts';
import type { Catalog, SavedCatalog } from '../catalog/catalog.ts';
import { isSelected } from '../catalog/selection.ts';
import { type CaptureOptions, START_AGAIN } from '../options.ts';
import type { SavedCopy, SavedSnapshot } from '../snapshot/snapshot.ts';

const VERSION = 3;

/** All that the source needs to resume. It always lies between two transactions. */
export interface MySqlPosition extends SavedCatalog {
  readonly version: number;
  /** The transactions that have been read. Undefined before the head of an archive's first file. */
  readonly gtids: string | undefined;
  /** Where that was on one server. An archive is read again from this file. */
  readonly file: string;
  readonly offset: number;
  /** That server. Absent in an archive, and before version 3. */
  readonly serverUuid?: string;
  /** One of the last transactions, to tell a server that has used its GTID again. Absent if none is known. */
  readonly lastCommit?: Commit;
  readonly prepared: Prepared;
  /** Undefined while no table is being described or copied. */
  readonly snapshot: SavedSnapshot | undefined;
  /** The ids of the requests for a resync that have been taken up, for as long as they are open. */
  readonly served: readonly string[];
  /** Present if the JSON that has been sent is compact. */
  readonly compactJson?: true;
}

/** Only the first remaining table can be under way. There are no `waiting`, `databases` and `served`. */
type SnapshotV1 = SavedSnapshot & Pick<SavedCopy, 'after' | 'keyTypes'>;

export function positionOf(
  reader: BinlogReader,
  catalog: Catalog,
  { snapshot, served, serverUuid }: Pick<MySqlPosition, 'snapshot' | 'served' | 'serverUuid'> = {
    snapshot: undefined,
    served: [],
  },
): MySqlPosition {
  const { file, offset } = reader.place;
  const { gtids, lastCommit, prepared } = reader;
  return Object.freeze({
    version: VERSION,
    gtids: gtids?.toString(),
    file,
    offset,
    serverUuid,
    lastCommit,
    ...catalog.saved,
    prepared,
    snapshot,
    served,
    ...(catalog.settings.capture.compactJson && { compactJson: true as const }),
  });
}

/** A saved position, in the form of today's version. */
export function upgradePosition(saved: MySqlPosition): MySqlPosition {
  if (saved.version === VERSION) return saved;
  if (saved.version === 2) return { ...saved, version: VERSION };
  if (saved.version !== 1) throw newerFormat('its position', saved.version, VERSION);
  const { remaining = [], rows = 0, after, keyTypes } = (saved.snapshot ?? {}) as Partial<SnapshotV1>;
  const copies = remaining.map(({ database, table }, index) => ({
    database,
    table,
    ...(index === 0 && { after, keyTypes }),
  }));
  const snapshot = saved.snapshot && { remaining: copies, rows };
  return { ...saved, version: VERSION, waiting: [], databases: undefined, snapshot, served: [] };
}

/** With two forms of JSON in one table, the old row of an update would differ from the row that was sent. */
export function requireSameJson(saved: MySqlPosition, { compactJson = false }: CaptureOptions): void {
  const table = saved.tables.find(({ columns }) => columns.some(({ kind }) => kind === 'json'));
  if (!table || compactJson === (saved.compactJson ?? false)) return;
  throw new TailraceError(
    'config',
    `use.legacy.json.format has changed, and ${displayName(table)} has JSON in the earlier form. ` +
      `Set it back to ${!compactJson}, or ${START_AGAIN}.`,
  );
}

/** The saved position, without the tables that the options have dropped since. */
export function restorePosition(
  { positions, log }: SourceContext<MySqlPosition>,
  capture: CaptureOptions,
): MySqlPosition | undefined {
  if (!positions.has(MAIN_SPLIT)) return undefined;
  const saved = upgradePosition(positions.get(MAIN_SPLIT)!);
  const selected = (name: TableName): boolean => isSelected(capture, name);
  for (const name of saved.tables.filter((name) => !selected(name))) {
    log.warn(
      `${displayName(name)} is not selected any more. What was written of it stays as it is, and is not updated.`,
    );
  }
  return {
    ...saved,
    tables: saved.tables.filter(selected),
    waiting: saved.waiting.filter(({ name }) => selected(name)),
    snapshot: saved.snapshot && { ...saved.snapshot, remaining: saved.snapshot.remaining.filter(selected) },
  };
}

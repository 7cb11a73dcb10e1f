import { TailraceError } from '../../../base/errors.ts';
import { displayName, type TableName } from '../../../cdc/schema.ts';
import type { ChangeEvent } from '../../../cdc/table-event.ts';
import type { SourceBatch, SourceContext } from '../../../runtime/contracts/source.ts';
import { BinlogArchive } from '../binlog/archive.ts';
import { BinlogReader } from '../binlog/binlog-reader.ts';
import { Catalog } from '../catalog/catalog.ts';
import type { CaptureOptions } from '../options.ts';
import { Charsets } from '../values/charsets.ts';
import { GtidSet } from '../wire/gtid-set.ts';
import { type MySqlPosition, positionOf, requireSameJson, restorePosition } from './position.ts';

/** Replays a folder of binlog files. There is no snapshot, and the files themselves define the tables. */
export class ArchiveReader {
  readonly snapshotStanding = undefined;
  readonly copies = [];

  private constructor(
    readonly catalog: Catalog,
    readonly binlog: BinlogReader,
    private readonly context: SourceContext<MySqlPosition>,
  ) {}

  static async open(
    folder: string,
    capture: CaptureOptions,
    context: SourceContext<MySqlPosition>,
  ): Promise<ArchiveReader> {
    const saved = restorePosition(context, capture);
    if (saved?.snapshot || saved?.waiting.length) {
      throw new TailraceError(
        'state',
        'this state is in the middle of a snapshot. Finish it against the server first.',
      );
    }
    if (saved) requireSameJson(saved, capture);
    const charsets = new Charsets(capture.names);
    const catalog = new Catalog(
      { capture, charsets, log: context.log, learnCharset: undefined, ignoresCase: false },
      saved ?? { tables: [], waiting: [], databases: undefined },
    );
    const archive = new BinlogArchive(folder);
    const gtids = saved?.gtids === undefined ? undefined : GtidSet.parse(saved.gtids);
    const binlog = new BinlogReader(catalog, archive, gtids, saved?.prepared ?? new Map());
    binlog.lastCommit = saved?.lastCommit;
    // Another server's files have other names, and then the GTIDs alone say what is new.
    const first = saved && (await archive.list()).includes(saved.file) ? saved.file : '';
    binlog.attach(await archive.open(first, context.untilCaughtUp ? undefined : context.signal));
    if (!context.untilCaughtUp) context.log.info(`Reading ${folder}, and then waiting for more files there.`);
    return new ArchiveReader(catalog, binlog, context);
  }

  get unreadSince(): number | undefined {
    return this.binlog.readingAt;
  }

  async read(): Promise<SourceBatch<ChangeEvent, MySqlPosition>> {
    const { binlog, catalog } = this;
    const caughtUp = !(await binlog.read());
    const records = [...binlog.takeChanges(), ...catalog.takeNews().events];
    if (caughtUp && binlog.midTransaction) {
      throw new TailraceError(
        'data',
        `${binlog.place.file} ends in the middle of a transaction. Copy the whole file.`,
      );
    }
    if (caughtUp && catalog.tables.length === 0 && !this.context.signal.aborted) {
      this.context.log.warn('The archive has no rows of any table that `tables` selects.');
    }
    return binlog.midTransaction
      ? { records, midTransaction: true }
      : { records, position: positionOf(binlog, catalog), caughtUp };
  }

  copyAgain(tables: readonly TableName[]): void {
    if (tables.length === 0) return;
    throw new TailraceError(
      'unsupported',
      `${tables.map(displayName).join(', ')} would have to be read again for a route or transform, and an archive has ` +
        'no server. Read from the server, or go past a TRUNCATE or DROP with schema.change.behavior: lenient. If you have changed a rule, undo that, or begin with a new state and warehouse.',
    );
  }

  close(): Promise<void> {
    return this.binlog.detach();
  }
}

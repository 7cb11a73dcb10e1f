import { TailraceError } from '../../../base/errors.ts';
import { dumpOne } from '../binlog/dump.ts';
import { EventStream } from '../binlog/event-stream.ts';
import { EVENT } from '../binlog/events.ts';
import { type Commit, readCommitMicros, readGtid } from '../binlog/gtid-event.ts';
import { Connection } from '../client/connection.ts';
import { addressOf } from '../client/server-error.ts';
import { awaitVisible, readExecuted, readLogStatus } from '../client/server-status.ts';
import { START_AGAIN } from '../options.ts';
import { type Gtid, GtidSet } from '../wire/gtid-set.ts';
import { compareFiles } from '../wire/log-offset.ts';

// A server that is reset or restored gives the same GTIDs to other transactions. They then have another original
// commit time, which replication and a replay by mysqlbinlog both keep.

/** Long enough for a commit that is in the binlog to enter gtid_executed. */
const CATCH_UP_SECONDS = 5;

/** What a reader has read, and where. */
export interface History {
  readonly gtids: GtidSet;
  readonly lastCommit: Commit | undefined;
  /** The server that `file` is of. */
  readonly serverUuid: string | undefined;
  readonly file: string;
}

/** Throws unless the server has the transactions that were read. Returns what to check the next time. */
export async function requireSameHistory(
  control: Connection,
  read: History,
  signal: AbortSignal,
): Promise<Pick<History, 'lastCommit' | 'serverUuid'>> {
  const address = addressOf(control.server);
  if (!(await awaitVisible(control, read.gtids, CATCH_UP_SECONDS))) {
    throw new TailraceError(
      'state',
      `${address} lacks transactions that this job has already read (${read.gtids.toString()}). ` +
        `It is another server, a replica that is behind, or was reset. Connect to the right server, or ${START_AGAIN}.`,
    );
  }
  const wasReset = (evidence: string): TailraceError =>
    new TailraceError(
      'state',
      `${address} was reset or restored, and has given GTIDs that this job has already read to other transactions: ` +
        `${evidence}. Changes would be skipped. Connect to a server that has the earlier history, or ${START_AGAIN}.`,
    );
  const [row] = await control.query<{ uuid: string }>('SELECT @@server_uuid AS uuid');
  const serverUuid = row!.uuid;
  const { lastCommit } = read;
  if (!lastCommit) return { serverUuid, lastCommit: await findLastCommit(control, read.gtids, signal) };

  const logged = await findCommit(control, lastCommit.gtid, signal);
  if (logged && logged.micros !== lastCommit.micros) {
    const { source, number } = lastCommit.gtid;
    throw wasReset(`${source}:${number} committed at ${timeOf(lastCommit)}, and now at ${timeOf(logged)}`);
  }
  // Where that transaction is purged, the numbers of the files can still tell: only a reset takes them back.
  if (!logged && serverUuid === read.serverUuid) {
    const { file } = await readLogStatus(control);
    if (baseName(file) === baseName(read.file) && compareFiles(file, read.file) < 0)
      throw wasReset(`its binlog had reached ${read.file}, and now ends in ${file}`);
  }
  return { serverUuid, lastCommit };
}

/** The newest of these transactions that the binlog still has. */
async function findLastCommit(
  control: Connection,
  gtids: GtidSet,
  signal: AbortSignal,
): Promise<Commit | undefined> {
  let newest: Commit | undefined;
  for (const gtid of gtids.lastOfEachSource()) {
    const commit = await findCommit(control, gtid, signal);
    if (commit && commit.micros > (newest?.micros ?? 0)) newest = commit;
  }
  return newest;
}

/** Undefined if the transaction is purged, or has no commit time that all servers agree on. */
async function findCommit(control: Connection, gtid: Gtid, signal: AbortSignal): Promise<Commit | undefined> {
  if (await isPurged(control, gtid)) return undefined;
  const executed = await readExecuted(control);
  const stream = new EventStream(
    await dumpOne(await Connection.open(control.server, signal), gtid, executed),
  );
  try {
    return await firstCommit(stream, gtid);
  } catch (error) {
    if (await isPurged(control, gtid)) return undefined;
    throw error;
  } finally {
    await stream.feed.close();
  }
}

/** It reads only as far as needed to tell a view change, which follows the GTID and a BEGIN. */
async function firstCommit(stream: EventStream, gtid: Gtid): Promise<Commit | undefined> {
  let commit: Commit | undefined;
  do {
    for (let event; (event = stream.next());) {
      if (event.type === EVENT.viewChange) return undefined;
      if (commit && event.type !== EVENT.query) return commit;
      if (event.type !== EVENT.gtid && event.type !== EVENT.taggedGtid) continue;
      const { source, number } = readGtid(event);
      const { original } = readCommitMicros(event);
      if (source !== gtid.source || number !== gtid.number || original === 0) return undefined;
      commit = { gtid, micros: original };
    }
  } while (await stream.feed.more());
  return commit;
}

async function isPurged(control: Connection, gtid: Gtid): Promise<boolean> {
  const [row] = await control.query<{ gtids: string }>('SELECT @@global.gtid_purged AS gtids');
  return GtidSet.parse(row!.gtids).has(gtid);
}

function baseName(file: string): string {
  return file.replace(/\.\d+$/, '');
}

function timeOf({ micros }: Commit): string {
  return new Date(micros / 1000).toISOString();
}

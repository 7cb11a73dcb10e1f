import type {
  ChangeSource,
  CheckOccasion,
  LogStart,
  LogContext,
} from '../../replication/contracts/change-source.ts';
import type { TableName } from '../../table/schema.ts';
import type { NamePattern } from '../../table/table-pattern.ts';
import { listTables } from './catalog/describe.ts';
import { faultsOf, isSelected } from './catalog/selection.ts';
import { checkSource, type SourceCheck } from './check/check.ts';
import { Connection, type PinnedServer } from './client/connection.ts';
import { ServerPin } from './client/server-pin.ts';
import { type MySqlOptions, randomServerId } from './options.ts';
import { ArchiveLog } from './read/archive-log.ts';
import { LiveLog } from './read/live-log.ts';
import { startLive } from './read/live-start.ts';
import type { MySqlLog } from './read/mysql-log.ts';
import { type MySqlPosition, restorePosition } from './read/position.ts';

/** A MySQL server, or an archive of its binlog files. */
export class MySqlSource implements ChangeSource<MySqlPosition> {
  readonly type = 'mysql';
  readonly name = 'MySQL';
  readonly logName = 'binlog';
  readonly logOnly: string | undefined;

  constructor(readonly options: MySqlOptions) {
    this.logOnly = 'archive' in options.from ? 'binlog-archive' : undefined;
  }

  selects(name: TableName): boolean {
    return isSelected(this.options.capture, name);
  }

  async listTables(signal: AbortSignal): Promise<TableName[]> {
    const { from } = this.options;
    if ('archive' in from) return [];
    const connection = await Connection.open(from, signal);
    const names = await listTables(connection).finally(() => connection.close());
    return names.filter((name) => this.selects(name));
  }

  check({ hasRun, resync }: CheckOccasion): Promise<SourceCheck> {
    return checkSource(resync ? { ...this.options, startup: undefined } : this.options, {
      followsOn: hasRun,
    });
  }

  async openLog(start: LogStart<MySqlPosition>, context: LogContext): Promise<MySqlLog> {
    const { from, startup } = this.options;
    const { selects, purpose, withOrigins } = start;
    const others: NamePattern = {
      text: '--table',
      literal: undefined,
      matches: (database, table) => this.selects({ database, table }) && !selects({ database, table }),
    };
    const capture = {
      ...this.options.capture,
      withOrigins,
      exclude: [...this.options.capture.exclude, others],
    };
    const [position, abandoned] = [start.position, start.abandoned].map(
      (it) => it && restorePosition(it, selects),
    );
    if ('archive' in from) return ArchiveLog.open(from.archive, capture, position, context);
    const server: PinnedServer = {
      ...from,
      pin: new ServerPin(),
      // MySQL would otherwise end the dump of a pipeline that runs.
      ...(purpose !== 'run' && { serverId: randomServerId() }),
      ...(purpose === 'check' && { maxRetries: 0 }),
    };
    const live = await startLive(server, { capture, startup }, { ...start, position, abandoned }, context);
    return new LiveLog(server, live, context.signal, purpose === 'verify');
  }

  waitingAt({ waiting }: MySqlPosition): { name: TableName; faults: string[] }[] {
    return waiting.map(({ name, definition }) => ({
      name,
      faults: definition
        ? faultsOf(definition, this.options.capture.names).map(({ message }) => message)
        : [],
    }));
  }
}

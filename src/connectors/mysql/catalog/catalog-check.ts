import { sourceReason } from '../../../replication/contracts/copy-reason.ts';
import { displayName, type TableName } from '../../../table/schema.ts';
import type { Connection } from '../client/connection.ts';
import { errnoOf, lostConnection } from '../client/server-error.ts';
import { readLogStatus, requireVisible } from '../client/server-status.ts';
import type { GtidSet } from '../wire/gtid-set.ts';
import { isAtOrPast, type LogOffset } from '../wire/log-offset.ts';
import { accessTo } from './access.ts';
import type { Catalog, CatalogUpdates } from './catalog.ts';
import { agrees, hasSameZoneExpressions } from './compare-definitions.ts';
import { NEWLY_SELECTED } from './ddl-follower.ts';
import type { TableDefinition } from './definition.ts';
import { listEngines, readDefinitions } from './describe.ts';
import { unloggedEngine } from './engines.ts';

const MIN_INTERVAL_MS = 5000;
const MAX_INTERVAL_MS = 600_000;
/** Within the limits above, the pause is this multiple of the time that the server took, which bounds the load on it. */
const PAUSE_FACTOR = 100;

/** A table to ask about again. */
interface Question {
  readonly name: TableName;
  /** Whether the table has differed once. Otherwise it is asked about again because DDL came between the marks. */
  readonly isSuspect: boolean;
}

/** What the server has under a name. `unsupported` is a table with a type that Tailrace does not know. */
type Found = TableDefinition | 'unsupported' | undefined;

interface Answer extends Question {
  readonly found: Found;
  /** The reader has since met DDL on the table. */
  readonly isStale?: boolean;
}

interface Round {
  readonly answers: Map<string, Answer>;
  readonly high: LogOffset;
}

/**
 * Finds DDL that never reached the binlog, by comparing the catalog with the server after each connecting and then
 * from time to time. The definitions are read between the same two marks as a chunk, and compared once the reader has
 * reached the second without meeting DDL on them.
 *
 * A table that differs is asked about once more. DDL on a MyISAM table shows before it is logged, so the second time
 * begins by opening the table, which waits for such DDL to end.
 */
export class CatalogCheck {
  /** Every table has been compared once since connecting. */
  #hasCompared = false;
  #round: Round | undefined;
  #questions: Question[] = [];
  #dueAt = 0;
  #timer: NodeJS.Timeout | undefined;
  readonly #denied = new Set<string>();

  /** `wake` ends a wait for the binlog. */
  constructor(
    private readonly catalog: Catalog,
    private readonly wake: () => void,
  ) {}

  /** Every table has been compared, and none is under suspicion. */
  get isSettled(): boolean {
    return this.#hasCompared && this.#questions.length === 0;
  }

  /** Does nothing if answers are waiting or it is too soon. The reader must stand between transactions, at `passed` and `place`. */
  async fetch(connection: Connection, passed: GtidSet, place: LogOffset): Promise<void> {
    if (this.#round || (this.#questions.length === 0 && performance.now() < this.#dueAt)) return;
    this.#timer ??= setInterval(() => performance.now() >= this.#dueAt && this.wake(), 1000).unref();
    // After a reset, a dump can wait in silence on a file that is deleted.
    if (place.file !== '' && !isAtOrPast(await readLogStatus(connection), place))
      throw lostConnection(connection.server, 'its binlog ends before the place that was read');
    await requireVisible(connection, passed);
    const answers = await (this.#questions.length > 0
      ? this.#askAgain(connection)
      : this.#askAll(connection));
    this.#round = { answers, high: await readLogStatus(connection) };
  }

  /** Discards the answers that later DDL may have made stale. */
  follow({ touched }: CatalogUpdates): void {
    const answers = this.#round?.answers;
    const isOfAll = this.#questions.length === 0;
    for (const name of touched) {
      const id = this.catalog.idOf(name);
      if (isOfAll || answers?.has(id))
        answers?.set(id, { name, isSuspect: false, found: undefined, isStale: true });
    }
  }

  isReady(place: LogOffset): boolean {
    return this.#round !== undefined && isAtOrPast(place, this.#round.high);
  }

  /** Compares, once `isReady`, between transactions. */
  release(): void {
    const { answers } = this.#round!;
    this.#round = undefined;
    this.#questions = [];
    for (const { name, found, isSuspect, isStale } of answers.values()) {
      // A later comparison can leave such a table to the next one.
      if (isStale && !this.#hasCompared) this.#questions.push({ name, isSuspect: false });
      const mend = isStale ? undefined : this.#compare(name, found);
      if (mend && isSuspect) mend();
      else if (mend) this.#questions.push({ name, isSuspect: true });
    }
    this.#hasCompared ||= this.#questions.length === 0;
  }

  /** Discards pending answers, because their high mark and their tables may not apply to the next server. */
  disconnect(): void {
    clearInterval(this.#timer);
    this.#round = this.#timer = undefined;
    this.#questions = [];
    this.#dueAt = 0;
    this.#hasCompared = false;
  }

  async #askAll(connection: Connection): Promise<Round['answers']> {
    const { catalog } = this;
    const startedAt = performance.now();
    const listed = await listEngines(connection);
    const names = [
      ...catalog.saved.tables,
      ...catalog.waitingNames,
      ...listed.filter((it) => catalog.selects(it)),
    ];
    const questions = names.map(({ database, table }) => ({ name: { database, table }, isSuspect: false }));
    const answers = await this.#ask(connection, questions);
    await catalog.merges.learn(
      connection,
      listed.filter(({ engine }) => unloggedEngine(engine) === 'MERGE'),
    );
    const pauseMs = (performance.now() - startedAt) * PAUSE_FACTOR;
    this.#dueAt = performance.now() + Math.min(Math.max(pauseMs, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
    return answers;
  }

  async #askAgain(connection: Connection): Promise<Round['answers']> {
    const questions = [];
    for (const question of this.#questions)
      if (!question.isSuspect || (await this.#mayOpen(connection, question.name))) questions.push(question);
    return this.#ask(connection, questions);
  }

  async #ask(connection: Connection, questions: readonly Question[]): Promise<Round['answers']> {
    const { catalog } = this;
    const byId = new Map(questions.map((question) => [catalog.idOf(question.name), question]));
    const described = await readDefinitions(
      connection,
      Array.from(byId.values(), ({ name }) => name),
    );
    const found = new Map(
      described.map(({ name, definition }) => [catalog.idOf(name), definition ?? 'unsupported'] as const),
    );
    return new Map(Array.from(byId, ([id, question]) => [id, { ...question, found: found.get(id) }]));
  }

  /** The server hides what this user may not read, which must not be taken for DDL. */
  async #mayOpen(connection: Connection, name: TableName): Promise<boolean> {
    const access = await accessTo(connection, name).catch((error: unknown) => {
      // A table that is damaged, or a view that is broken, can still be described.
      if (!errnoOf(error)) throw error;
    });
    const id = this.catalog.idOf(name);
    if (access !== 'denied') return true;
    if (!this.#denied.has(id)) {
      this.catalog.settings.log.warn(
        `${connection.server.username} may not read ${displayName(name)}, so DDL that is not in the binlog would go ` +
          'unnoticed. Grant SELECT on it.',
      );
    }
    this.#denied.add(id);
    return false;
  }

  /** Compares a table with the server's, and returns a function that repairs the catalog if they differ. */
  #compare(name: TableName, found: Found): (() => void) | undefined {
    const { catalog } = this;
    const waiting = catalog.findWaiting(name);
    const ours = catalog.find(name)?.definition ?? waiting?.definition;
    if (!ours) {
      if (waiting || !found || !catalog.selects(name)) return undefined;
      return () =>
        catalog.copy({ name, copy: { reason: sourceReason(NEWLY_SELECTED), hasUnloggedDdl: true } });
    }
    if (!found) return () => catalog.unlogged.vanished(name);
    if (found === 'unsupported' || !agrees(ours, found)) return () => catalog.unlogged.altered(name);
    if (waiting || hasSameZoneExpressions(ours, found)) return undefined;
    return () => this.#takeZoneExpressions(name, found);
  }

  /** A position before version 3 has no zone expressions. Its rows were computed in UTC or in the zone of each writer. */
  #takeZoneExpressions(name: TableName, server: TableDefinition): void {
    const { catalog } = this;
    if (!catalog.settings.capture.forObjects)
      return catalog.unlogged.resync(
        name,
        "its generated columns are to be computed in the server's time zone",
      );
    const table = catalog.find(name)!;
    const columns = table.definition.columns.map((column, index) => ({
      ...column,
      zoneExpression: server.columns[index]!.zoneExpression,
    }));
    catalog.put({ ...table, definition: { ...table.definition, columns } });
  }
}

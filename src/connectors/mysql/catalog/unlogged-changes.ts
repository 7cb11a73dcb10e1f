import { isDeepStrictEqual } from 'node:util';
import { TailraceError } from '../../../base/errors.ts';
import { displayName, type TableName } from '../../../table/schema.ts';
import type { CopyCause } from '../../../replication/contracts/table-event.ts';
import type { CatalogEditor } from './catalog-editor.ts';
import type { TableDefinition } from './definition.ts';
import { sourceReason } from '../../../replication/contracts/copy-reason.ts';

const UNLOGGED_DDL = 'DDL that is not in the binlog, as under sql_log_bin = 0';

/** After this many consecutive contradictions of one definition, another resync would not help. */
const MAX_CONTRADICTIONS = 5;

/** Resyncs tables that have changed in a way that the binlog does not show. A job cannot resync, so it stops. */
export class UnloggedChanges {
  /** By table: its definition at the last contradiction, and how often in a row it was that one. */
  readonly #contradicted = new Map<string, { definition: TableDefinition | undefined; count: number }>();

  constructor(private readonly catalog: CatalogEditor) {}

  /** The server or its binlog has shown that a table is not as the catalog has it. */
  altered(name: TableName): void {
    const { catalog } = this;
    const definition = catalog.find(name)?.definition ?? catalog.findWaiting(name)?.definition;
    const last = this.#contradicted.get(catalog.idOf(name));
    const count = last && isDeepStrictEqual(last.definition, definition) ? last.count + 1 : 1;
    this.#contradicted.set(catalog.idOf(name), { definition, count });
    if (count < MAX_CONTRADICTIONS)
      return this.resync(name, `it was changed by ${UNLOGGED_DDL}`, { hasUnloggedDdl: true });
    throw new TailraceError(
      'state',
      `The rows of ${displayName(name)} have other columns than the server describes, also after reading it again. ` +
        `Name it in ${catalog.settings.capture.names.exclude}.`,
    );
  }

  vanished(name: TableName): void {
    const reason = `it was dropped or renamed by ${UNLOGGED_DDL}`;
    this.#stopJob(name, reason);
    this.catalog.settings.log.warn(`${displayName(name)} is not updated any more, because ${reason}.`);
    this.catalog.drop(name, undefined);
  }

  /** Passes over the table's changes until the server has described it, and then copies it. */
  resync(name: TableName, reason: string, facts?: CopyCause): void {
    this.#stopJob(name, reason);
    const copy = { ...facts, reason: sourceReason(reason) };
    this.catalog.copy({ name: this.catalog.nameOf(name) ?? name, copy });
  }

  #stopJob(name: TableName, reason: string): void {
    const { forObjects, names } = this.catalog.settings.capture;
    if (!forObjects) return;
    throw new TailraceError(
      'unsupported',
      `${displayName(name)} cannot be followed, because ${reason}. Changes to it that this job was given since then ` +
        `may be wrong. To go on with the other tables, name this one in ${names.exclude}. To have it too, start ` +
        'with a new state directory.',
    );
  }
}

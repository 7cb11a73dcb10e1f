import { setTimeout } from 'node:timers/promises';
import { stateError, TailraceError, unsupported } from '../../../base/errors.ts';
import type { ChangeBatch } from '../../../table/change-batch.ts';
import {
  changesRows,
  isOurs,
  LAST_CHANGE_PROPERTY,
  optionsOf,
  type SchemaFile,
  type Snapshot,
} from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { describeType } from '../format/types.ts';
import { CHANGELOG_PRODUCER, changelogProducer } from '../options.ts';
import { type Position, positionAt } from './position.ts';
import { TableReader } from './table-reader.ts';

interface FollowSettings {
  readonly pollMs: number;
  /** Ends the reading with the signal's reason. */
  readonly signal: AbortSignal;
  /** Snapshots from before this schema are read with its columns. */
  readonly earliestSchema?: SchemaFile;
  /** Ends a message: how to begin again, once the position is of no more use. */
  readonly startOver: string;
  /** Ends a message: how to keep snapshots until they are read. */
  readonly retain: string;
  /** Told of rows that were replaced without a record of the changes. If it returns, the reading goes on. */
  readonly onOverwrite: (fault: string) => void;
}

/** Some of a snapshot's rows or changes. */
export interface Rows {
  readonly table: TableReader;
  readonly snapshot: Snapshot;
  readonly batch: ChangeBatch;
  /** The rows before this one were given before the reading began. */
  readonly start: number;
  /** Where the batch begins. */
  readonly position: Position;
}

/** Without a batch, it says that a snapshot is done. */
export type Piece = Rows | { readonly batch?: undefined; readonly position: Position };

/** Reads a table from a position on, and waits for each next snapshot. */
export class Follower {
  #table: { readonly schemaId: number; readonly reader: TableReader } | undefined;

  constructor(
    private readonly folder: TableFolder,
    private readonly settings: FollowSettings,
  ) {}

  async *from(start: Position): AsyncGenerator<Piece, never> {
    const { pollMs, signal } = this.settings;
    let at = start;
    if (at.phase === 'done') await this.#after(at);
    else yield* this.#read(await this.#snapshotOf(at), at);
    for (;;) {
      yield { position: { ...at, phase: 'done', shard: 0, given: 0 } };
      let next: Snapshot | undefined;
      while (!(next = await this.#after(at))) await setTimeout(pollMs, undefined, { signal });
      at = positionAt(at.createdAt, next, 'changes');
      yield* this.#read(next, at);
    }
  }

  async *#read(snapshot: Snapshot, from: Position): AsyncGenerator<Rows, void> {
    const { signal } = this.settings;
    signal.throwIfAborted();
    try {
      const current = await this.#readerOf(snapshot.schemaId);
      const isRows = from.phase === 'rows';
      const shards = isRows
        ? (await current.shardsBeforeChanges(snapshot)).map((entries) => ({
            schemaId: snapshot.schemaId,
            entries,
          }))
        : await current.changeFiles(snapshot);
      if (!isRows && (await this.#hidesChanges(current, snapshot))) {
        this.settings.onOverwrite(
          `snapshot ${snapshot.id} of ${this.folder.label} overwrote or truncated rows, and no changelog says which.`,
        );
      }
      for (let shard = from.shard; shard < shards.length; shard++) {
        const { schemaId, entries } = shards[shard]!;
        const table = await this.#readerOf(schemaId);
        const skipped = shard === from.shard ? from.given : 0;
        let given = 0;
        for await (const batch of isRows
          ? table.rowsOf(snapshot, entries)
          : table.changesOf(snapshot, entries)) {
          signal.throwIfAborted();
          const start = Math.max(skipped - given, 0);
          if (start < batch.length)
            yield { table, snapshot, batch, start, position: { ...from, shard, given } };
          given += batch.length;
        }
      }
    } catch (error) {
      // A missing file is only the symptom, if its snapshot is gone.
      if (!signal.aborted) await this.#snapshotOf(from);
      throw error;
    }
  }

  async #readerOf(schemaId: number): Promise<TableReader> {
    if (this.#table?.schemaId === schemaId) return this.#table.reader;
    const own = await this.folder.schema(schemaId);
    requireFollowable(own);
    const { earliestSchema: later } = this.settings;
    // The options say where the snapshot has its changes, so they stay its own.
    const isShownAsLater = later && later.id > own.id && keyLayout(later) === keyLayout(own);
    const schema = isShownAsLater ? { ...later, version: own.version, options: own.options } : own;
    this.#table = { schemaId, reader: new TableReader(this.folder, schema) };
    return this.#table.reader;
  }

  async #hidesChanges(table: TableReader, snapshot: Snapshot): Promise<boolean> {
    if (snapshot.commitKind !== 'OVERWRITE' || snapshot.changelogManifestList) return false;
    // Our sink puts the deletion of each row into the changelog before it empties a table.
    const hasChangelog = table.schema.primaryKeys.length > 0 && !table.hasPartialChanges;
    if (isOurs(snapshot)) return !hasChangelog;
    return (await this.folder.manifestList(snapshot.deltaManifestList)).length > 0;
  }

  async #snapshotOf(at: Position): Promise<Snapshot> {
    const snapshot = await this.folder.snapshot(at.snapshot);
    if (snapshot && snapshot.deltaManifestList === at.mark) return snapshot;
    await this.#requireOnlyExpired(at, snapshot);
    throw this.#expired(at.snapshot);
  }

  /** Undefined while there is none. */
  async #after(at: Position): Promise<Snapshot | undefined> {
    const id = at.snapshot + 1;
    // The next snapshot is read first, so that a rollback before that read shows in the read of our own.
    const next = await this.folder.snapshot(id);
    const own = await this.folder.snapshot(at.snapshot);
    if (own && own.deltaManifestList === at.mark) return next;
    const latestId = await this.#requireOnlyExpired(at, own);
    if (latestId < id) return undefined;
    const found = next ?? (await this.folder.snapshot(id)) ?? (await this.#purgeAfter(at));
    if (found) return found;
    throw this.#expired(id);
  }

  /** The snapshot of a purge, if only compactions have come between the position and that. */
  async #purgeAfter(at: Position): Promise<Snapshot | undefined> {
    for (const id of await this.folder.snapshotIds()) {
      const snapshot = await this.folder.snapshot(id);
      if (snapshot && changesRows(snapshot)) break;
      if (Number(snapshot?.properties?.[LAST_CHANGE_PROPERTY]) <= at.snapshot) return snapshot;
    }
    return undefined;
  }

  /** Throws unless only expiry took the position's snapshot, whose id `replacement` may have. Returns the newest id. */
  async #requireOnlyExpired(at: Position, replacement: Snapshot | undefined): Promise<number> {
    const latestId = (await this.folder.latestSnapshot())?.id ?? 0;
    const createdAt = await this.folder.createdAt();
    const refusal = (fault: string): TailraceError =>
      stateError(`${this.folder.label} ${fault}. Put it back as it was; or, ${this.settings.startOver}`);
    if (createdAt !== at.createdAt)
      throw refusal(
        createdAt === undefined ? 'was dropped' : 'is another table than the one that was being read',
      );
    if (!replacement && latestId >= at.snapshot) return latestId;
    throw refusal(
      `no longer has the snapshot ${at.snapshot} that was read: it was rolled back, or is being dropped`,
    );
  }

  #expired(id: number): TailraceError {
    const { startOver, retain } = this.settings;
    return stateError(
      `snapshot ${id} of ${this.folder.label} expired before all of it was read, or was purged. ${retain} Then, ${startOver}`,
    );
  }
}

/** A producer that waits for a full compaction leaves the rows of a snapshot ahead of its changelog. */
export function requireFollowable(schema: SchemaFile): void {
  const producer = changelogProducer(optionsOf(schema));
  if (['none', 'input', 'lookup'].includes(producer)) return;
  throw unsupported(
    `Following a table with ${CHANGELOG_PRODUCER} = ${producer}`,
    'Have its writer use input, lookup or none.',
  );
}

function keyLayout({ fields, primaryKeys }: SchemaFile): string {
  const keyFields = primaryKeys.map((key) => fields.find(({ name }) => name === key)!);
  return keyFields.map(({ id, type }) => `${id} ${describeType(type)}`).join();
}

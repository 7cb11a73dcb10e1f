import { dataError, refusal, stateError, TailraceError } from '../../../base/errors.ts';
import {
  MAIN_SPLIT,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceReader,
} from '../../../runtime/contracts/source.ts';
import { appendReshaped, type Feeds } from '../../../table/cast.ts';
import { ChangeBatch, DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE } from '../../../table/change-batch.ts';
import type { Column } from '../../../table/schema.ts';
import { holds, typeText } from '../../../table/types.ts';
import { type Row, RowReader } from '../../../table/values/row-reader.ts';
import { consumerKey, slowestConsumer, writeConsumer } from '../format/consumers.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { Follower, type Piece, requireFollowable, type Rows } from '../read/follower.ts';
import { checkPosition, neededSnapshot, type Position, positionAt } from '../read/position.ts';
import { TableReader } from '../read/table-reader.ts';
import type { Change } from './change.ts';
import type { SourceSettings } from './job-options.ts';

/** Objects take many times the memory of their columns, so only this many are made at once. */
const PIECE_CHANGES = 4096;

const START_OVER = 'to read the table from its newest snapshot, use a new state directory.';

/** The rows of a table's newest snapshot, and then the changes of each later one. */
export function tableSource(settings: SourceSettings): Source<Change, Position> {
  return { ordered: true, open: (context) => openReader(settings, context) };
}

async function openReader(
  settings: SourceSettings,
  context: SourceContext<Position>,
): Promise<SourceReader<Change, Position>> {
  const { folder, columns, consumerId } = settings;
  const saved = context.positions.get(MAIN_SPLIT);
  const schema = await folder.latestSchema();
  if (!schema) throw noTable(folder.store.locate(), saved !== undefined);
  requireFollowable(schema);
  // These are made only to refuse a table or columns that cannot be read, even while there is no row.
  new RowMaker(new TableReader(folder, schema).columns, columns, folder.label);
  const latest = await folder.latestSnapshot();
  const start =
    saved === undefined ? positionAt(await folder.createdAt(), latest, 'rows') : checkPosition(saved);
  const pin = consumerId === undefined ? undefined : new ConsumerPin(folder, consumerId);
  await (saved ? pin?.moveTo(start) : pin?.hold(start));

  const follower = new Follower(folder, {
    pollMs: settings.pollInterval,
    signal: context.signal,
    // The job names its columns as the table does now, also while it reads older snapshots.
    earliestSchema: columns && schema,
    startOver: START_OVER,
    retain: "Set consumerId, or raise the table's snapshot.time-retained.",
    onOverwrite(fault) {
      if (settings.skipOverwrites) return context.log.warn(`${fault} The job goes on without those changes.`);
      const remedy = `To go on without those changes, set skipOverwrites: true; or, ${START_OVER}`;
      throw dataError(`${fault} ${remedy}`);
    },
  });
  const maker = new ChangeMaker(columns, folder.label, Math.min(context.maxRecords, PIECE_CHANGES));
  async function* batches(): AsyncGenerator<SourceBatch<Change, Position>, void> {
    for await (const piece of follower.from(start)) {
      for (const { records, position } of maker.changesOf(piece)) {
        const { phase, snapshot } = position;
        const caughtUp = (phase === 'done' ? snapshot : snapshot - 1) >= (latest?.id ?? 0);
        yield { records, position: Object.freeze(position), caughtUp, holdWatermark: phase === 'rows' };
      }
    }
  }
  const reading = batches();
  return {
    read: async () => (await reading.next()).value ?? 'end',
    async checkpointed(positions) {
      const position = positions.get(MAIN_SPLIT);
      if (position) await pin?.moveTo(position);
    },
    close: async () => void (await reading.return()),
  };
}

function noTable(location: string, wasRead: boolean): TailraceError {
  const fault = `there is no Paimon table at ${location}`;
  return wasRead
    ? stateError(
        `${fault}, where this state has read one. It was dropped, or the job names another folder than before. Put it back.`,
      )
    : refusal(
        `${fault}. Give <warehouse>/<database>.db/<table>. A new table appears with its writer's first checkpoint.`,
      );
}

/** A table with consumer.expiration-time drops the consumers whose files have not been written for so long. */
const RENEWAL_MS = 60_000;

/** A job's consumer file. */
class ConsumerPin {
  #written: { readonly snapshot: number; readonly atMs: number } | undefined;

  constructor(
    private readonly folder: TableFolder,
    private readonly id: string,
  ) {}

  /** Pins a position that no checkpoint has yet, so an existing pin may only move back. */
  async hold(position: Position): Promise<void> {
    const { nextSnapshot: pinned } = await slowestConsumer(this.folder, [consumerKey(this.id)]);
    await this.#write(Math.min(pinned, neededSnapshot(position)));
  }

  async moveTo(checkpointed: Position): Promise<void> {
    const snapshot = neededSnapshot(checkpointed);
    const written = this.#written;
    if (written?.snapshot === snapshot && Date.now() - written.atMs < RENEWAL_MS) return;
    // A table that has taken the place of ours must not get its pin.
    if ((await this.folder.createdAt()) === checkpointed.createdAt) await this.#write(snapshot);
  }

  async #write(snapshot: number): Promise<void> {
    await writeConsumer(this.folder, this.id, snapshot);
    this.#written = { snapshot, atMs: Date.now() };
  }
}

interface Changes {
  readonly records: Change[];
  /** Where the reading goes on after them. */
  readonly position: Position;
}

/** Turns a follower's pieces into objects, and joins the two halves of each update. */
export class ChangeMaker {
  #rows: { readonly table: TableReader; readonly maker: RowMaker } | undefined;
  /** The old values of an update. They are a deletion, unless new values for the same key come next. */
  #held: { readonly key: string; readonly deletion: Change & { op: 'delete' } } | undefined;

  /** `label` names the table in messages. */
  constructor(
    private readonly columns: readonly Column[] | undefined,
    private readonly label: string,
    private readonly maxRecords: number,
  ) {}

  *changesOf(piece: Piece): Generator<Changes, void> {
    if (piece.batch) return yield* this.#ofRows(piece);
    const records = this.#held ? [this.#held.deletion] : [];
    this.#held = undefined;
    yield { records, position: piece.position };
  }

  *#ofRows({ table, batch, start, position, ...piece }: Rows): Generator<Changes, void> {
    const { id: snapshot, timeMillis: committedAt } = piece.snapshot;
    if (this.#rows?.table !== table)
      this.#rows = { table, maker: new RowMaker(table.columns, this.columns, this.label) };
    const rowAt = this.#rows.maker.rowsOf(batch);
    const { hasPartialChanges } = table;
    for (let index = start; index < batch.length;) {
      const records: Change[] = [];
      while (index < batch.length && records.length < this.maxRecords) {
        const kind = batch.kinds.words[index];
        const held = this.#held;
        this.#held = undefined;
        if (held && (kind !== UPDATE_AFTER || batch.keyOf(index) !== held.key)) {
          records.push(held.deletion);
          continue;
        }
        const row = rowAt(index);
        if (position.phase === 'rows') {
          records.push({ op: 'snapshot', before: null, after: row, snapshot, committedAt: null });
        } else if (held) {
          records.push({ op: 'update', before: held.deletion.before, after: row, snapshot, committedAt });
        } else if (kind === UPDATE_BEFORE || kind === DELETE) {
          const deletion = { op: 'delete', before: row, after: null, snapshot, committedAt } as const;
          if (kind === DELETE) records.push(deletion);
          else this.#held = { key: batch.keyOf(index), deletion };
        } else {
          const op = kind === INSERT && !hasPartialChanges ? 'insert' : 'upsert';
          records.push({ op, before: null, after: row, snapshot, committedAt });
        }
        index++;
      }
      yield { records, position: { ...position, given: position.given + index - (this.#held ? 1 : 0) } };
    }
  }
}

/** Makes objects of the rows of one schema. */
class RowMaker {
  readonly #columns: readonly Column[];
  readonly #feeds: Feeds | undefined;
  readonly #reader: RowReader;

  /** Throws if the `stored` columns cannot be read as the `wanted` ones. `table` is for messages. */
  constructor(
    stored: readonly Column[],
    wanted: readonly Column[] | undefined,
    private readonly table: string,
  ) {
    this.#columns = wanted ?? stored;
    this.#feeds = wanted?.map((column) => feedOf(column, stored, table));
    this.#reader = new RowReader(this.#columns);
  }

  /** Returns a function that makes the object of the batch's row at an index. */
  rowsOf(batch: ChangeBatch): (index: number) => Row {
    const vectors = this.#project(batch).columns;
    // Only the job's own NOT NULL needs checking, and only in a column that has a null.
    const withNulls = this.#columns.flatMap(({ name, nullable }, place) => {
      const { nulls } = vectors[place]!;
      return this.#feeds && !nullable && nulls.includes(1) ? [{ name, nulls }] : [];
    });
    if (withNulls.length === 0) return (index) => this.#reader.read(vectors, index);
    return (index) => {
      for (const { name, nulls } of withNulls)
        if (nulls[index]) throw this.#badValue(name, 'has NULL in it', 'Remove its NOT NULL');
      return this.#reader.read(vectors, index);
    };
  }

  #project(batch: ChangeBatch): ChangeBatch {
    if (!this.#feeds) return batch;
    const projected = new ChangeBatch(
      { ...batch.schema, columns: this.#columns, primaryKey: [] },
      batch.length,
    );
    appendReshaped(projected, batch, this.#feeds, ({ name }, from) => {
      throw this.#badValue(name, 'has a value that does not fit it', `Declare it as ${typeText(from)}`);
    });
    return projected;
  }

  #badValue(name: string, fault: string, remedy: string): TailraceError {
    return dataError(`columns has ${name}, and a row of ${this.table} ${fault}. ${remedy}.`);
  }
}

function feedOf({ name, type }: Column, stored: readonly Column[], table: string): number {
  const index = stored.findIndex((column) => column.name === name);
  const actual = stored[index]?.type;
  if (actual && holds(type, actual)) return index;
  throw refusal(
    actual
      ? `column ${name} is ${typeText(type)} in the job and ${typeText(actual)} in ${table}. Declare it as that, or wider.`
      : `columns has ${name}, and ${table} has only ${stored.map((it) => it.name).join(', ')}. Rename or remove it.`,
  );
}

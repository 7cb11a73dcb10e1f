import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { TableSchema } from '../../../cdc/schema.ts';
import type { SchemaPolicy } from '../../../cdc/schema-policy.ts';
import { indexOfName, type TargetSchema } from '../../../cdc/target-schema.ts';
import { holds, isText, sameType, typeText } from '../../../cdc/types.ts';
import { valueText } from '../../../cdc/value-text.ts';
import type { TableMemory } from '../commit/messages.ts';
import type { WriteSettings } from '../options.ts';
import type { BlockFiles } from '../resync/block-files.ts';
import { type Difference, differences, type Row } from '../resync/difference.ts';
import { isKept } from '../resync/kept-rows.ts';
import { Likeness } from '../resync/likeness.ts';
import { ShardRuns, Spool } from '../resync/spool.ts';
import { RowBuffer } from '../write/row-buffer.ts';

/** One way in which a Paimon table is not like its source. The text is made only if it is shown. */
export interface Mismatch {
  /** The pipeline's settings account for it. */
  readonly withheld: boolean;
  readonly of: 'row' | 'schema';
  readonly describe: () => string;
}

export interface AuditedTable {
  /** With the partition columns in its key. */
  readonly source: TableSchema;
  readonly target: TargetSchema;
  readonly settings: WriteSettings;
  readonly memory: TableMemory;
  storedRuns(): Promise<ShardRuns>;
}

const MAX_SHOWN_CHARS = 60;

/**
 * Compares one table with a copy of its source. The changes that the source has logged since the table's checkpoint
 * are laid over the stored rows, so what is compared is the table as it will be once the pipeline has caught up.
 */
export class TableAudit {
  readonly tally = { rows: 0 };
  /** Everything that the source sends, and the logged changes alone. */
  readonly #all: Side;
  readonly #logged: Side;

  constructor(
    private readonly table: AuditedTable,
    private readonly scratch: BlockFiles,
  ) {
    const side = (): Side => ({
      buffer: new RowBuffer(table.source, table.target, table.settings.partitionKeys, () => undefined),
      spool: new Spool(scratch),
    });
    [this.#all, this.#logged] = [side(), side()];
  }

  add(batch: ChangeBatch): void {
    this.#all.buffer.append(batch);
    if (batch.role !== 'copied') this.#logged.buffer.append(batch);
  }

  async flush(): Promise<void> {
    for (const { buffer, spool } of [this.#all, this.#logged]) {
      if (buffer.rows.length > 0) await spool.add(buffer.rows, this.table.settings);
      buffer.rows.clear();
      buffer.shrink();
    }
  }

  /** Call it once the copy is whole. */
  async *mismatches(policy: SchemaPolicy, signal: AbortSignal): AsyncGenerator<Mismatch> {
    const { scratch, tally } = this;
    const { target } = this.table;
    const { feeds } = this.#all.buffer;
    yield* this.#ofColumns(policy);
    await this.flush();
    const stored = this.#logged.spool.addTo(await this.table.storedRuns(), target);
    const wanted = this.#all.spool.addTo(new ShardRuns(), target);
    const likeness = new Likeness(target, feeds, this.table.source.traits ?? {}, false);
    for await (const difference of differences({ target, likeness, stored, wanted, signal, tally }))
      if (difference.wanted || !likeness.isMarkedDeleted(difference.stored!))
        yield this.#ofRow(difference, policy);
    for (const { key } of [...this.#all.spool.saved, ...this.#logged.spool.saved]) await scratch.delete(key);
  }

  *#ofColumns(policy: SchemaPolicy): Generator<Mismatch> {
    const mismatch = (withheld: unknown, text: string): Mismatch => ({
      withheld: !!withheld,
      of: 'schema',
      describe: () => text,
    });
    const { feeds } = this.#all.buffer;
    for (const [index, { name }] of this.table.source.columns.entries()) {
      const withheld =
        policy.withholder('add.column') ?? (!policy.addsRenamed && policy.withholder('rename.column'));
      // The key has that name, since its renaming was withheld.
      const isTaken = indexOfName(this.table.target.columns, name) >= 0;
      if (!feeds.includes(index)) yield mismatch(withheld || isTaken, `column ${name} is only in MySQL`);
    }
    const { volatile = [], stamps = [] } = this.table.source.traits ?? {};
    for (const name of volatile.filter((it) => !stamps.includes(it)))
      yield mismatch(true, `column ${name} is volatile, and is not compared`);
    for (const [index, { name, type }] of this.table.target.columns.entries()) {
      const column = this.table.source.columns[feeds[index]!];
      // A column that the source lacks does no harm, whoever left or put it there.
      if (!column) yield mismatch(true, `column ${name} is only in Paimon`);
      if (!column || sameType(column.type, type)) continue;
      const withheld =
        holds(type, column.type) ||
        policy.withholder('alter.column.type') ||
        policy.behavior === 'try_evolve';
      yield mismatch(
        withheld,
        `column ${name} is ${typeText(column.type)} in MySQL and ${typeText(type)} in Paimon`,
      );
    }
  }

  #ofRow({ stored, wanted, fields }: Difference, policy: SchemaPolicy): Mismatch {
    const { target, memory } = this.table;
    const { leftOver = [], keepsRows = false, softDelete } = this.table.source.traits ?? {};
    const key = (): string =>
      target.primaryKey
        .map((field) => `${target.columns[field]!.name}=${shown((stored ?? wanted)!, field, Infinity)}`)
        .join(', ');
    if (!stored) return { withheld: false, of: 'row', describe: () => `${key()} is only in MySQL` };
    if (!wanted)
      return {
        withheld: isKept(memory.kept, stored.sequence) || (keepsRows && softDelete?.marker === undefined),
        of: 'row',
        describe: () => `${key()} is only in Paimon`,
      };
    // One of several merged tables may have dropped a column, which then keeps its values.
    const isLeftOver = (field: number): boolean =>
      !!policy.withholder('drop.column') &&
      leftOver.includes(target.columns[field]!.name) &&
      wanted.rows.columns[field]!.nulls[wanted.index] === 1;
    const wrong = fields.filter(
      (field) =>
        stored.sequence >= (memory.unfilledBelow.get(target.columns[field]!.id) ?? 0) && !isLeftOver(field),
    );
    const values = (field: number): string =>
      `${target.columns[field]!.name} (${shown(wanted, field)} in MySQL, ${shown(stored, field)} in Paimon)`;
    const describe = (): string =>
      `${key()} differs in ${(wrong.length > 0 ? wrong : fields).map(values).join(', ')}`;
    return { withheld: wrong.length === 0, of: 'row', describe };
  }
}

interface Side {
  readonly buffer: RowBuffer;
  readonly spool: Spool;
}

function shown({ rows, index }: Row, field: number, maxChars = MAX_SHOWN_CHARS): string {
  const vector = rows.columns[field]!;
  const value = vector.get(index);
  if (value === null) return 'NULL';
  const whole = valueText(value, vector.type);
  const text = whole.length > maxChars ? `${whole.slice(0, maxChars)}...` : whole;
  return isText(vector.type) || vector.type.name === 'ARRAY<STRING>' ? JSON.stringify(text) : text;
}

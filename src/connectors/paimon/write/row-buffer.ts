import { TailraceError } from '../../../base/errors.ts';
import { appendReshaped, type Feeds } from '../../../cdc/cast.ts';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import { type Column, type ColumnType, displayName, type TableSchema } from '../../../cdc/schema.ts';
import { feedsOf, keyNames, type TargetSchema } from '../../../cdc/target-schema.ts';
import { typeText } from '../../../cdc/types.ts';
import { splitMoves } from '../partition-key.ts';

/** Gathers a source's rows in the shape of their target. */
export class RowBuffer {
  readonly feeds: Feeds;
  rows: ChangeBatch;

  constructor(
    source: TableSchema,
    readonly target: TargetSchema,
    private readonly partitionKeys: readonly string[],
    private readonly warn: (message: string) => void,
  ) {
    this.feeds = feedsOf(target, source);
    this.rows = new ChangeBatch(target);
  }

  append(batch: ChangeBatch): void {
    const start = this.rows.length;
    appendReshaped(this.rows, batch, this.feeds, this.#misfit);
    splitMoves(this.rows, start, this.partitionKeys);
  }

  /** Hands the rows over, and goes on with none. */
  take(): ChangeBatch {
    const { rows } = this;
    this.rows = new ChangeBatch(this.target);
    return rows;
  }

  /** Lets go of the memory that the rows do not need. */
  shrink(): void {
    const rows = this.take();
    this.rows.append(rows);
  }

  readonly #misfit = ({ name, type }: Column, from: ColumnType): void => {
    const fault = `${name} is ${typeText(from)} in the source, and has a value that does not fit its ${typeText(type)} in Paimon`;
    if (!keyNames(this.target).includes(name)) return this.warn(`${fault}. Such values are written as NULL.`);
    throw new TailraceError(
      'data',
      `${displayName(this.target)}: the key column ${fault}. Let alter.column.type through, and run with --resync.`,
    );
  };
}

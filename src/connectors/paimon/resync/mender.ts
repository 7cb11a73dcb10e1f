import type { Feeds } from '../../../cdc/cast.ts';
import {
  ChangeBatch,
  DELETE,
  INSERT,
  KIND_NAMES,
  removesRow,
  UPDATE_AFTER,
  UPDATE_BEFORE,
} from '../../../cdc/change-batch.ts';
import type { TableTraits } from '../../../cdc/schema.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import type { SavedResync } from '../commit/messages.ts';
import type { BadFile } from '../format/table-folder.ts';
import type { TableStage } from '../write/table-stage.ts';
import type { Difference, Row } from './difference.ts';
import { isKept, type KeptRows } from './kept-rows.ts';
import { Likeness } from './likeness.ts';

const WRITE_BYTES = 32 * 2 ** 20;

export interface Mending {
  readonly target: TargetSchema;
  readonly feeds: Feeds;
  readonly traits: TableTraits;
  /** These stay, although the copy lacks them. */
  readonly kept: KeptRows;
  /** Called before rows are written that are kept from now on. */
  readonly keep: (from: number, to: number) => void;
  /** Called before the files of a table that cannot be read are replaced. */
  readonly onDamage: (damage: BadFile) => void;
}

export interface Mended {
  added: number;
  changed: number;
  removed: number;
}

/** Rows to write in one way. A row that is written only for a new sequence number is no change. */
interface Pile {
  readonly rows: ChangeBatch;
  readonly keeps: boolean;
  readonly isChange: boolean;
}

/** Writes the changes that differences call for. */
export class Mender {
  readonly mended: Mended = { added: 0, changed: 0, removed: 0 };
  readonly likeness: Likeness;
  readonly #piles: Pile[];

  /** With `keepsMissing`, DDL has removed rows and that is withheld, so a row goes only if its deletion was logged. */
  constructor(
    private readonly stage: TableStage,
    private readonly mending: Mending,
    private readonly resync: Pick<SavedResync, 'keepsMissing' | 'isConversion' | 'isReplacing'>,
  ) {
    this.likeness = new Likeness(mending.target, mending.feeds, mending.traits, true);
    this.#piles = [false, true].flatMap((keeps) =>
      [false, true].map((isChange) => ({ rows: new ChangeBatch(mending.target), keeps, isChange })),
    );
  }

  async mend({ stored, wanted, fields, earlier }: Difference): Promise<void> {
    const wasKept = stored !== undefined && isKept(this.mending.kept, stored.sequence);
    const wasDeleted = earlier !== undefined && removesRow(earlier.rows.kinds.words[earlier.index]!);
    const { keepsMissing, isConversion = false } = this.resync;
    let pile: Pile | undefined;
    if (wanted) pile = this.#add(stored, wanted, fields.length > 0, wasKept && isConversion);
    else if ((keepsMissing || this.mending.traits.keepsRows) && !wasDeleted) {
      const keeps = keepsMissing || wasKept;
      const last = keeps ? (earlier ?? stored)! : this.#markedDeleted((earlier ?? stored)!);
      const differs = !!stored && last !== stored && this.likeness.differingFields(stored, last).length > 0;
      if (differs || !stored || keeps !== wasKept) pile = this.#add(stored, last, differs, keeps);
    } else if (stored && (!wasKept || wasDeleted)) pile = this.#add(stored, undefined, true, false);
    if (pile && pile.rows.byteSize >= WRITE_BYTES) await this.#write(pile);
  }

  async finish(): Promise<Mended> {
    for (const pile of this.#piles) if (pile.rows.length > 0) await this.#write(pile);
    return this.mended;
  }

  /** The row as soft deletion leaves it. */
  #markedDeleted(row: Row): Row {
    const { marker } = this.likeness;
    if (marker < 0 || this.likeness.isMarkedDeleted(row)) return row;
    const rows = new ChangeBatch(this.mending.target, 1);
    rows.appendRow(row.rows, row.index);
    rows.columns[marker]!.clear();
    rows.columns[marker]!.pushText(KIND_NAMES[DELETE]);
    return { ...row, rows, index: 0 };
  }

  /** A field that the source does not feed keeps its value. */
  #add(before: Row | undefined, after: Row | undefined, differs: boolean, keeps: boolean): Pile {
    const isChange = differs || !before;
    const pile = this.#piles[2 * Number(keeps) + Number(isChange)]!;
    const { rows } = pile;
    if (isChange) this.mended[!before ? 'added' : after ? 'changed' : 'removed']++;
    if (!before) rows.appendRow(after!.rows, after!.index, INSERT);
    else rows.appendRow(before.rows, before.index, !after ? DELETE : differs ? UPDATE_BEFORE : UPDATE_AFTER);
    if (!before || !after || !differs) return pile;
    rows.kinds.pushWord(UPDATE_AFTER);
    rows.columns.forEach((column, field) => {
      const from = this.mending.feeds[field]! < 0 ? before : after;
      column.appendRow(from.rows.columns[field]!, from.index);
    });
    return pile;
  }

  async #write({ rows, keeps, isChange }: Pile): Promise<void> {
    const { stage } = this;
    if (keeps) this.mending.keep(stage.nextSequence, stage.nextSequence + rows.length);
    await stage.write(rows, isChange && !this.resync.isReplacing);
    rows.clear();
  }
}

import { copyValue } from '../state/values/copy-value.ts';
import { type Fold, foldInto } from '../state/kinds/fold.ts';
import type { OperatorContext } from './operator.ts';
import { type KeySelectors, StatefulOperator } from './stateful.ts';

/** A rolling reduce: emits a key's new value for each of its records. */
export class ReduceOperator extends StatefulOperator {
  readonly #values = this.store.table({ name: 'reduced value', kind: 'reducing' });

  constructor(
    context: OperatorContext,
    selectors: KeySelectors,
    private readonly fold: Fold,
  ) {
    super(context, selectors);
  }

  protected onRecord(record: unknown): void {
    const values = this.#values;
    this.emit(copyValue(values.peek(foldInto(values, values.find(0), 0, this.fold, record))), this.time);
  }
}

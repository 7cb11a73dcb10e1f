import { sumOf } from '../../../base/collections.ts';
import { formatCount } from '../../../base/format.ts';
import type { Logger } from '../../../base/log.ts';
import type { OptionNames } from '../options.ts';

/** Counts the values that their type cannot hold, and warns once for each column. */
export class Misfits {
  /** Off while a before image is read: its value was counted when it was written. */
  counting = true;
  readonly #counts = new Map<string, number>();

  constructor(
    private readonly log: Logger,
    private readonly names: OptionNames,
  ) {}

  report(column: string, outcome: string): void {
    if (!this.counting) return;
    const count = this.#counts.get(column) ?? 0;
    this.#counts.set(column, count + 1);
    if (count > 0) return;
    this.log.warn(
      `${column} holds ${outcome}. To keep the column whole, name it in ${this.names.lossless} ` +
        'before the table is first copied.',
    );
  }

  get total(): number {
    return sumOf([...this.#counts.values()], Number);
  }

  logSummary(): void {
    const counts = [...this.#counts].map(([column, count]) => `${column} ${count}`);
    if (counts.length > 0)
      this.log.info(`${formatCount(this.total, 'value')} did not fit: ${counts.join(', ')}.`);
  }
}

import { formatCount } from '../base/format.ts';
import { displayName, type TableName } from '../cdc/schema.ts';
import type { Mismatch } from '../connectors/paimon/audit/table-audit.ts';
import type { VerifyReport } from '../pipeline/verify.ts';

/** For each table. Further rows are counted. */
const [MAX_DIFFERING_SHOWN, MAX_WITHHELD_SHOWN] = [1000, 10];

/** Prints differences as they are found, and keeps what was withheld for the end. */
export class PrintedReport implements VerifyReport {
  readonly differing: TableName[] = [];
  readonly unverified: TableName[] = [];
  tables = 0;
  /** A table differs in more than its rows. */
  hasOtherSchema = false;
  readonly #withheldLines: string[] = [];
  #counts = { schema: 0, differing: 0, withheld: 0 };

  constructor(private readonly print: (line: string) => void) {}

  mismatch(table: TableName, { withheld, of, describe }: Mismatch): void {
    const counts = this.#counts;
    if (of === 'schema' && !withheld) counts.schema++;
    const isShown =
      of === 'schema' ||
      (withheld ? ++counts.withheld <= MAX_WITHHELD_SHOWN : ++counts.differing <= MAX_DIFFERING_SHOWN);
    if (!isShown) return;
    const line = `${displayName(table)}: ${describe()}`;
    if (withheld) this.#withheldLines.push(line);
    else this.print(line);
  }

  compared(table: TableName, rows: number): void {
    const { schema, differing, withheld } = this.#counts;
    const name = displayName(table);
    this.#counts = { schema: 0, differing: 0, withheld: 0 };
    this.tables++;
    this.hasOtherSchema ||= schema > 0;
    if (schema + differing > 0) this.differing.push(table);
    if (withheld > MAX_WITHHELD_SHOWN)
      this.#withheldLines.push(`${name}: and ${formatCount(withheld - MAX_WITHHELD_SHOWN, 'more row')}`);
    const shown =
      differing > MAX_DIFFERING_SHOWN ? `, of which the first ${MAX_DIFFERING_SHOWN} are shown` : '';
    const result =
      schema + differing > 0 ? `${formatCount(schema + differing, 'difference')}${shown}` : 'all match';
    this.print(`${name}: ${formatCount(rows, 'row')} compared, ${result}.`);
  }

  skipped(table: TableName, why: string): void {
    this.unverified.push(table);
    this.print(`${displayName(table)}: not compared, because ${why}.`);
  }

  printWithheld(): void {
    if (this.#withheldLines.length === 0) return;
    this.print('\nWithheld by the settings for schema changes or kept by a transform, and not counted:');
    for (const line of this.#withheldLines) this.print(`  ${line}`);
  }
}

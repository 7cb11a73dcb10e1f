import type { TableName } from '../../table/schema.ts';
import type { CopyCause } from '../contracts/table-event.ts';

/** `--resync`, which takes effect once for each id. */
export interface StartOver {
  readonly id: string;
  /** Without them, the saved position is given up and every table is copied again. */
  readonly tables?: readonly TableName[];
}

export interface ResyncRequest {
  readonly id: string;
  readonly tables: readonly TableName[];
}

/** Takes up each request for a resync once, also across restarts. */
export class ResyncRequests {
  /** Tables that a step behind the source needs again. That step remembers them over a restart. */
  due: readonly TableName[] = [];
  #open: readonly ResyncRequest[] = [];

  /** The id `startOver` is open for as long as this process runs. */
  constructor(
    public served: readonly string[],
    private readonly startOver: string | undefined,
  ) {}

  /** Returns whether any of them is new. */
  update(open: readonly ResyncRequest[]): boolean {
    this.#open = open;
    this.served = this.served.filter(
      (id) => id === this.startOver || open.some((request) => request.id === id),
    );
    return open.some(({ id }) => !this.served.includes(id));
  }

  /** The copies that have to begin. They count as served from here on. */
  take(): { name: TableName; copy: CopyCause }[] {
    const repairs = this.#open.filter(({ id }) => !this.served.includes(id));
    const copies = [
      ...this.due.map((name) => ({ name, copy: FOR_RULES })),
      ...repairs.flatMap(({ tables }) => tables.map((name) => ({ name, copy: REPAIR }))),
    ];
    this.due = [];
    if (repairs.length > 0) this.served = [...this.served, ...repairs.map(({ id }) => id)];
    return copies;
  }
}

const FOR_RULES: CopyCause = { reason: { kind: 'rules' }, changedColumns: [] };
const REPAIR: CopyCause = { reason: { kind: 'repair' }, isRepair: true };

import type { TableName } from '../../table/schema.ts';
import type { CopyCause } from '../contracts/table-event.ts';
import {
  answerRequests,
  type OpenRequest,
  readRequests,
  Request,
  watchRequests,
} from '../../runtime/requests.ts';
import type { ObjectStore } from '../../storage/object-store.ts';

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
  halted: readonly TableName[] = [];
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

  /** Whether one that is not served yet is from `requestErasure`. */
  get asksForErasure(): boolean {
    return this.#open.some(({ id, tables }) => tables.length === 0 && !this.served.includes(id));
  }

  /** The copies that have to begin. They count as served from here on. */
  take(): { name: TableName; copy: CopyCause }[] {
    const repairs = this.#open.filter(({ id }) => !this.served.includes(id));
    const copies = [
      ...this.due.map((name) => ({ name, copy: FOR_RULES })),
      ...this.halted.map((name) => ({ name, copy: AFTER_HALT })),
      ...repairs.flatMap(({ tables }) => tables.map((name) => ({ name, copy: REPAIR }))),
    ];
    this.due = this.halted = [];
    if (repairs.length > 0) this.served = [...this.served, ...repairs.map(({ id }) => id)];
    return copies;
  }
}

const FOR_RULES: CopyCause = { reason: { kind: 'rules' }, changedColumns: [] };
const AFTER_HALT: CopyCause = { reason: { kind: 'halted' } };
const REPAIR: CopyCause = { reason: { kind: 'repair' }, isRepair: true };

// A pipeline saves the id of a request for a resync in its position, to take it up only once.

const KIND = 'resync';

export async function requestResync(
  state: ObjectStore,
  tables: readonly TableName[],
): Promise<Request<TableName[]>> {
  const request = new Request<TableName[]>(state, KIND);
  await request.send(tables.map(({ database, table }) => ({ database, table })));
  return request;
}

/** A request without tables has the rows that were removed from the row store erased from its files. */
export function requestErasure(state: ObjectStore): Promise<Request<TableName[]>> {
  return requestResync(state, []);
}

export function readResyncs(state: ObjectStore): Promise<OpenRequest<TableName[]>[]> {
  return readRequests(state, KIND);
}

/** Reports the open requests before it resolves, and then at every poll until the signal is aborted. */
export async function watchResyncs(
  state: ObjectStore,
  report: (open: readonly ResyncRequest[]) => void,
  signal: AbortSignal,
): Promise<void> {
  const pass = (open: readonly OpenRequest<TableName[]>[]): void =>
    report(open.map(({ id, body }) => ({ id, tables: body })));
  pass(await answerRequests(state, KIND));
  void watchRequests(state, KIND, pass, signal);
}

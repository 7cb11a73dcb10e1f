import type { TableName } from '../../table/schema.ts';
import {
  answerRequests,
  type OpenRequest,
  readRequests,
  Request,
  watchRequests,
} from '../../runtime/requests.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { ResyncRequest } from '../read/resync-requests.ts';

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

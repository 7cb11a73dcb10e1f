import { randomUUID } from 'node:crypto';
import { TailraceError } from '../base/errors.ts';
import { pause } from '../base/waiting.ts';
import type { TableName } from '../cdc/schema.ts';
import type { ResyncRequest } from '../connectors/mysql/options.ts';
import { seal, unseal } from '../runtime/sealed-file.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';

// Another command asks a running pipeline for a resync by a file in its state directory. The pipeline answers with a
// second file, to show that it is alive, and saves the request's id in its position, to take it up only once.

const FOLDER = 'requests';
const FORMAT = { name: 'request', magic: 'TRRQ', version: 1 };
const [REQUEST, ANSWER] = ['.resync', '.seen'];

/** How often a pipeline looks for requests. S3 charges for each listing. */
export const pollMs = (state: ObjectStore): number => (isOnS3(state.locate()) ? 2500 : 250);

export class Request {
  readonly id = randomUUID();

  constructor(private readonly state: ObjectStore) {}

  send(tables: readonly TableName[]): Promise<void> {
    const names = tables.map(({ database, table }) => ({ database, table }));
    return this.state.write(`${FOLDER}/${this.id}${REQUEST}`, seal(FORMAT, names));
  }

  /** Whether a pipeline has answered since the last call. */
  async takeAnswer(): Promise<boolean> {
    const key = `${FOLDER}/${this.id}${ANSWER}`;
    if (!(await this.state.read(key))) return false;
    await this.state.delete(key);
    return true;
  }

  async withdraw(): Promise<void> {
    for (const ending of [REQUEST, ANSWER]) await this.state.delete(`${FOLDER}/${this.id}${ending}`);
  }
}

/** Reports the open requests before it resolves, and then at every poll until the signal is aborted. */
export async function watchRequests(
  state: ObjectStore,
  report: (open: readonly ResyncRequest[]) => void,
  signal: AbortSignal,
): Promise<void> {
  report(await answerRequests(state));
  const waitMs = pollMs(state);
  void (async () => {
    for (await pause(waitMs, signal); !signal.aborted; await pause(waitMs, signal)) {
      // Whoever asked sees that no answer comes, and a state directory that fails stops the next checkpoint.
      await answerRequests(state).then(report, () => undefined);
    }
  })();
}

async function answerRequests(state: ObjectStore): Promise<ResyncRequest[]> {
  const names = await state.list(FOLDER);
  const open: ResyncRequest[] = [];
  for (const name of names.filter((it) => it.endsWith(REQUEST))) {
    const [id, key] = [name.slice(0, -REQUEST.length), `${FOLDER}/${name}`];
    const file = await state.read(key);
    if (!file) continue;
    const tables = unseal(FORMAT, file, state.locate(key)) as TableName[] | undefined;
    if (!tables) throw new TailraceError('state', `${state.locate(key)} is damaged. Delete it.`);
    if (!names.includes(id + ANSWER)) await state.write(`${FOLDER}/${id}${ANSWER}`, Buffer.alloc(0));
    open.push({ id, tables });
  }
  return open;
}

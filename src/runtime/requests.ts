import { randomUUID } from 'node:crypto';
import { TailraceError } from '../base/errors.ts';
import { pause } from '../base/waiting.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3 } from '../storage/open-store.ts';
import { seal, unseal } from '../state/values/sealed-file.ts';

// Another command asks a running job for something by a file in its state directory. The job answers with a second
// file, again and again, to show that it is alive. If there is a result, that is a third.

const FOLDER = 'requests';
const FORMAT = { name: 'request', magic: 'TRRQ', version: 1 };
const [ANSWER, RESULT] = ['seen', 'result'];
const keyOf = (id: string, ending: string): string => `${FOLDER}/${id}.${ending}`;

/** How often whoever asked looks for notice. */
export const ASKER_POLL_MS = 250;

/** How often a job looks for requests. S3 charges for each listing. */
const pollMs = (state: ObjectStore): number => (isOnS3(state.locate()) ? 2500 : 250);

/** After this many polls without an answer, no job is taken to run. */
export const patiencePolls = (state: ObjectStore): number =>
  Math.max(20, (4 * pollMs(state)) / ASKER_POLL_MS);

export interface OpenRequest<Body> {
  readonly id: string;
  readonly body: Body;
}

export class Request<Body> {
  readonly id = randomUUID();

  constructor(
    private readonly state: ObjectStore,
    private readonly kind: string,
  ) {}

  send(body: Body): Promise<void> {
    return this.state.write(keyOf(this.id, this.kind), seal(FORMAT, body));
  }

  /** Whether a job has answered since the last call. */
  async takeAnswer(): Promise<boolean> {
    if (!(await this.state.read(keyOf(this.id, ANSWER)))) return false;
    await this.state.delete(keyOf(this.id, ANSWER));
    return true;
  }

  result(): Promise<Buffer | undefined> {
    return this.state.read(keyOf(this.id, RESULT));
  }

  async withdraw(): Promise<void> {
    for (const ending of [this.kind, ANSWER, RESULT]) await this.state.delete(keyOf(this.id, ending));
  }
}

export function giveResult(state: ObjectStore, id: string, result: Uint8Array): Promise<void> {
  return state.write(keyOf(id, RESULT), result);
}

/** Reports the open requests of a kind at every poll, until the signal is aborted. */
export async function watchRequests<Body>(
  state: ObjectStore,
  kind: string,
  report: (open: readonly OpenRequest<Body>[]) => void,
  signal: AbortSignal,
): Promise<void> {
  const waitMs = pollMs(state);
  for (await pause(waitMs, signal); !signal.aborted; await pause(waitMs, signal)) {
    // Whoever asked sees that no answer comes, and a state directory that fails stops the next checkpoint.
    await answerRequests<Body>(state, kind).then(report, () => undefined);
  }
}

export async function answerRequests<Body>(state: ObjectStore, kind: string): Promise<OpenRequest<Body>[]> {
  const names = await state.list(FOLDER);
  // An answer can cross with the withdrawal of its request.
  for (const name of names.filter((it) => it.endsWith(`.${ANSWER}`))) {
    const id = name.slice(0, -ANSWER.length);
    if (!names.some((other) => other !== name && other.startsWith(id)))
      await state.delete(`${FOLDER}/${name}`);
  }
  const open = await readRequests<Body>(state, kind, names);
  for (const { id } of open)
    if (!names.includes(`${id}.${ANSWER}`)) await state.write(keyOf(id, ANSWER), Buffer.alloc(0));
  return open;
}

/** The open requests of a kind, which it does not answer. `names` is a listing of their folder. */
export async function readRequests<Body>(
  state: ObjectStore,
  kind: string,
  names?: readonly string[],
): Promise<OpenRequest<Body>[]> {
  const open: OpenRequest<Body>[] = [];
  for (const name of (names ?? (await state.list(FOLDER))).filter((it) => it.endsWith(`.${kind}`))) {
    const id = name.slice(0, -kind.length - 1);
    const [file, location] = [await state.read(keyOf(id, kind)), state.locate(keyOf(id, kind))];
    if (!file) continue;
    const body = unseal(FORMAT, file, location) as Body | undefined;
    if (!body) throw new TailraceError('state', `${location} is damaged. Delete it.`);
    open.push({ id, body });
  }
  return open;
}

import { randomUUID } from 'node:crypto';
import { pathSegment } from '../../../base/names.ts';
import { jsonFile } from './metadata.ts';
import { type TableFolder, unlessMissing } from './table-folder.ts';

// A consumer file keeps every engine from expiring the snapshot that it names, and all later ones.

const FOLDER = 'consumer';
const PREFIX = 'consumer-';
const LEASE_PREFIX = 'tailrace-lease-';
const LEASE_MS = 10 * 60_000;

export const consumerKey = (id: string): string => `${FOLDER}/${PREFIX}${pathSegment(id)}`;

export function writeConsumer({ store }: TableFolder, id: string, nextSnapshot: number): Promise<void> {
  return store.write(consumerKey(id), jsonFile({ nextSnapshot }));
}

/** Deletes lapsed leases, and other consumers but `spared` that have not moved for `idleMs`. Returns the keys of the rest. */
export async function pruneConsumers(
  { store }: TableFolder,
  spared?: string,
  idleMs = Infinity,
): Promise<string[]> {
  const active: string[] = [];
  for (const name of (await store.list(FOLDER)).filter((it) => it.startsWith(PREFIX))) {
    const key = `${FOLDER}/${name}`;
    const isSpared = spared !== undefined && key === consumerKey(spared);
    const limitMs = name.startsWith(PREFIX + LEASE_PREFIX) ? LEASE_MS : isSpared ? Infinity : idleMs;
    const modifiedMs = limitMs < Infinity ? (await store.stat(key))?.modifiedMs : undefined;
    if (modifiedMs !== undefined && Date.now() - modifiedMs > limitMs) await store.delete(key);
    else active.push(key);
  }
  return active;
}

/** Of these consumers, the one that needs the oldest snapshot. */
export async function slowestConsumer(
  folder: TableFolder,
  keys: readonly string[],
): Promise<{ key?: string; nextSnapshot: number }> {
  const parse = (bytes: Buffer): { nextSnapshot: number } => {
    const { nextSnapshot } = JSON.parse(bytes.toString()) as { nextSnapshot?: unknown };
    if (typeof nextSnapshot !== 'number') throw new Error('it has no "nextSnapshot"');
    return { nextSnapshot };
  };
  let slowest: { key?: string; nextSnapshot: number } = { nextSnapshot: Infinity };
  for (const key of keys) {
    const consumer = await unlessMissing(folder.load(key, parse));
    if (consumer && consumer.nextSnapshot < slowest.nextSnapshot) slowest = { key, ...consumer };
  }
  return slowest;
}

/** Holds expiry back during long work. One that a crash has left lapses by itself. */
export class Lease {
  readonly #id = LEASE_PREFIX + randomUUID();
  #renewal: NodeJS.Timeout | undefined;
  #renewing: Promise<void> | undefined;

  constructor(private readonly folder: TableFolder) {}

  /** Every snapshot that is the newest at some time after this stays, until `release`. */
  async take(): Promise<void> {
    const from = (await this.folder.latestSnapshot())?.id ?? 1;
    const renew = (): Promise<void> => writeConsumer(this.folder, this.#id, from);
    await renew();
    // A renewal that fails has four more tries, and a lapse shows as a missing file.
    this.#renewal = setInterval(
      () => (this.#renewing = renew().catch(() => undefined)),
      LEASE_MS / 5,
    ).unref();
  }

  async release(): Promise<void> {
    if (!this.#renewal) return;
    clearInterval(this.#renewal);
    await this.#renewing;
    await this.folder.store.delete(consumerKey(this.#id));
  }
}

export async function withLease<T>(folder: TableFolder, work: () => Promise<T>): Promise<T> {
  const lease = new Lease(folder);
  await lease.take();
  try {
    return await work();
  } finally {
    await lease.release();
  }
}

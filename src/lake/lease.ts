import { stateError } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { deleteUnneeded } from '../storage/clean-up.ts';
import type { ObjectStore } from '../storage/object-store.ts';

/** A lease that a crash has left lapses after this long. */
export const LEASE_MS = 10 * 60_000;

export async function isLeased(store: ObjectStore, key: string): Promise<boolean> {
  return Date.now() - ((await store.stat(key))?.modifiedMs ?? 0) <= LEASE_MS;
}

/** Writes a file and keeps it fresh. Returns the function that deletes it. */
export async function holdLease(
  store: ObjectStore,
  key: string,
  content: Uint8Array,
  log?: Logger,
): Promise<() => Promise<void>> {
  const renew = (): Promise<void> => store.write(key, content);
  await renew();
  let renewing: Promise<void> | undefined;
  // A renewal that fails has four more tries, and a lapse shows as a missing file.
  const timer = setInterval(() => (renewing = renew().catch(() => undefined)), LEASE_MS / 5).unref();
  return async () => {
    clearInterval(timer);
    await renewing;
    await deleteUnneeded(store, [key], log);
  };
}

export async function refuseDuringPurge(store: ObjectStore, leaseKey: string): Promise<void> {
  if (!(await isLeased(store, leaseKey))) return;
  throw stateError(
    `tailrace purge is compacting this table. If it was killed, delete ${store.locate(leaseKey)}.`,
  );
}

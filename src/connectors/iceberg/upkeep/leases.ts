import { randomUUID } from 'node:crypto';
import type { Logger } from '../../../base/log.ts';
import { holdLease, LEASE_MS } from '../../../lake/lease.ts';
import { deleteUnneeded } from '../../../storage/clean-up.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';

// Only Tailrace's expiry heeds a lease. Its name begins with the sequence number of the oldest snapshot that it keeps.

export const LEASE_FOLDER = 'data/leases';
/** While `tailrace purge` holds it, no other process of ours merges the table's files. */
export const PURGE_LEASE = `${LEASE_FOLDER}/purge`;

/** Resolves to the function that ends the lease. */
export function takeLease(
  store: ObjectStore,
  sequenceNumber: number,
  log?: Logger,
): Promise<() => Promise<void>> {
  return holdLease(
    store,
    `${LEASE_FOLDER}/${sequenceNumber}-${randomUUID()}`,
    Buffer.from('{"version":1}'),
    log,
  );
}

/** It deletes those that have lapsed. */
export async function activeLeases(
  store: ObjectStore,
  log?: Logger,
): Promise<(ObjectInfo & { keptFrom: number })[]> {
  const leases = [];
  for (const name of (await store.list(LEASE_FOLDER)).filter((it) => /^\d+-/.test(it))) {
    const key = `${LEASE_FOLDER}/${name}`;
    const { modifiedMs = 0 } = (await store.stat(key)) ?? {};
    if (Date.now() - modifiedMs > LEASE_MS) await deleteUnneeded(store, [key], log);
    else leases.push({ key, modifiedMs, keptFrom: parseInt(name, 10) });
  }
  return leases;
}

import { transientError } from '../base/errors.ts';
import { retryIfDamaged } from '../replication/contracts/table-sink.ts';
import type { ObjectStore } from '../storage/object-store.ts';

const MAX_LOST_RACES = 20;

/** Repeats an attempt to commit for as long as it gives undefined. */
export async function retryOnConflict<T>(
  { store }: { readonly store: ObjectStore },
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  for (let lost = 0; lost < MAX_LOST_RACES; lost++) {
    const outcome = await retryIfDamaged(attempt);
    if (outcome !== undefined) return outcome;
  }
  throw transientError(
    `another process took the next snapshot of ${store.locate()} ${MAX_LOST_RACES} times in a row. ` +
      'If this goes on, let its compaction job commit less often.',
  );
}

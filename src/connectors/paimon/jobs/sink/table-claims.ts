import { TailraceError } from '../../../../base/errors.ts';
import type { SinkContext } from '../../../../runtime/contracts/sink.ts';

/** The ids of the open sinks, by state and table. */
const claims = new Map<string, string>();

/**
 * A table knows its writer by the state alone, so two sinks of one job would clash only at their first commit,
 * when the checkpoint already holds both. Returns what ends the claim.
 */
export function claimTable(location: string, { stateId, id }: SinkContext): () => void {
  const key = `${stateId} ${location}`;
  const holder = claims.get(key) ?? id;
  if (holder !== id) {
    throw new TailraceError(
      'config',
      `the sink "${holder}" writes to the Paimon table at ${location} too, and a table can have only one writer. ` +
        'Join the streams with union, and give them one sink.',
    );
  }
  claims.set(key, id);
  return () => void claims.delete(key);
}

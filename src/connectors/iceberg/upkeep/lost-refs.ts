import { parseLine } from '../../../base/json.ts';
import type { Logger } from '../../../base/log.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { displayName } from '../../../table/schema.ts';
import { Transaction } from '../commit/transaction.ts';
import type { Metadata, Ref, Snapshot } from '../format/metadata.ts';
import type { OpenTable } from '../open-table.ts';

/**
 * A REST catalog cannot be asked to refuse an expiry if a snapshot has been tagged since `base`, and drops such a tag with
 * its snapshot. The metadata files in between still show it, so it is put back before any file is deleted. Returns the
 * table's metadata by then.
 */
export async function restoreLostRefs(
  table: OpenTable,
  base: Metadata,
  expired: readonly Snapshot[],
  log: Logger,
): Promise<Metadata> {
  return retryOnConflict(table, async () => {
    const loaded = (await table.catalog.load())!;
    const { folder } = table.cacheFor(loaded.metadata);
    const lost = new Map<string, Ref>();
    const later = (loaded.metadata['metadata-log'] ?? []).filter(
      (entry) => entry['timestamp-ms'] > base['last-updated-ms'],
    );
    const versions = [loaded.metadata];
    for (const { 'metadata-file': path } of later) {
      const bytes =
        folder.has(path) && !path.includes('.gz.') ? await table.store.read(folder.keyOf(path)) : undefined;
      if (bytes) versions.push(parseLine(bytes.toString(), 'round') as Metadata);
    }
    const snapshotOf = (ref: Ref): Snapshot | undefined =>
      expired.find((it) => it['snapshot-id'] === ref['snapshot-id']);
    for (const [name, ref] of versions.flatMap(({ refs = {} }) => Object.entries(refs))) {
      const now = loaded.metadata.refs?.[name];
      if (!base.refs?.[name] && snapshotOf(ref) && (!now || snapshotOf(now))) lost.set(name, ref);
    }
    if (lost.size === 0) return loaded.metadata;
    const transaction = new Transaction(table.catalog, folder, loaded);
    for (const [name, ref] of lost) {
      const id = transaction.addCopyOf(snapshotOf(ref)!);
      transaction.apply({ action: 'set-snapshot-ref', 'ref-name': name, ...ref, 'snapshot-id': id });
    }
    if (!(await transaction.commit())) return undefined;
    log.info(
      `${displayName(table.name)}: ${[...lost.keys()].join(', ')} was made while its snapshot expired, and now names a copy of that snapshot.`,
    );
    return transaction.metadata;
  });
}

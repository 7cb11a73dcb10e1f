import { groupBy } from '../../../base/collections.ts';
import { type ManifestEntry, replay } from '../format/manifests.ts';
import type { Snapshot } from '../format/metadata.ts';
import { shardId } from '../format/partitions.ts';
import { type TableFolder, unlessMissing } from '../format/table-folder.ts';

/** After more commits than this, it is quicker to read all manifests than their deltas. */
const MAX_DELTAS = 30;

/** The files of a table's newest snapshot. It is brought up to date by reading only what has changed. */
export class LiveFiles {
  snapshot: Snapshot | undefined;
  readonly #entries = new Map<string, ManifestEntry>();

  constructor(private readonly folder: TableFolder) {}

  byShard(): Map<string, ManifestEntry[]> {
    return groupBy(this.#entries.values(), shardId);
  }

  /** Calls must not overlap. */
  async update(): Promise<void> {
    const latest = await this.folder.latestSnapshot();
    let entries = latest && (await unlessMissing(this.#deltasUpTo(latest)));
    if (!entries) {
      entries = latest ? await this.folder.liveFiles(latest) : [];
      this.#entries.clear();
    }
    replay(this.#entries, entries);
    this.snapshot = latest;
  }

  /** Undefined if they do not lead from the known snapshot to that one. */
  async #deltasUpTo(latest: Snapshot): Promise<ManifestEntry[] | undefined> {
    const known = this.snapshot;
    if (!known || latest.id < known.id || latest.id > known.id + MAX_DELTAS) return undefined;
    const deltas: ManifestEntry[][] = [];
    let snapshot: Snapshot | undefined = latest;
    for (; snapshot && snapshot.id > known.id; snapshot = await this.folder.snapshot(snapshot.id - 1)) {
      // Its delta need not list the files that it removes.
      if (snapshot.commitKind === 'OVERWRITE') return undefined;
      deltas.unshift(await this.folder.listedEntries(snapshot.deltaManifestList));
    }
    // After a rollback, or in a new table of the same name, that id is another snapshot.
    return snapshot?.deltaManifestList === known.deltaManifestList ? deltas.flat() : undefined;
  }
}

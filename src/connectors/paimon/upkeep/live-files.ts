import { type ManifestEntry, replay } from '../format/manifests.ts';
import type { Snapshot } from '../format/metadata.ts';
import { type TableFolder, unlessMissing } from '../format/table-folder.ts';

/** After more commits than this, it is quicker to read all manifests than their deltas. */
const MAX_DELTAS = 30;

/** Follows the files of a table's newest snapshot, by reading only what has changed if it can. */
export class LiveFiles {
  /** The newest one that was read. */
  snapshot: Snapshot | undefined;
  /** By identity. */
  readonly #files = new Map<string, ManifestEntry>();

  constructor(private readonly folder: TableFolder) {}

  async read(): Promise<ManifestEntry[]> {
    const latest = await this.folder.latestSnapshot();
    let entries = latest && (await unlessMissing(this.#deltasUpTo(latest)));
    if (!entries) {
      entries = latest ? await this.folder.liveFiles(latest) : [];
      this.#files.clear();
    }
    replay(this.#files, entries);
    this.snapshot = latest;
    return [...this.#files.values()];
  }

  /** Undefined if they do not lead from the known snapshot to the latest. */
  async #deltasUpTo(latest: Snapshot): Promise<ManifestEntry[] | undefined> {
    const { folder, snapshot: known } = this;
    if (!known || latest.id < known.id || latest.id > known.id + MAX_DELTAS) return undefined;
    const deltas: ManifestEntry[][] = [];
    let snapshot: Snapshot | undefined = latest;
    for (; snapshot && snapshot.id > known.id; snapshot = await folder.snapshot(snapshot.id - 1)) {
      // Its delta need not list the files that it removes.
      if (snapshot.commitKind === 'OVERWRITE') return undefined;
      deltas.unshift(await folder.listedEntries(snapshot.deltaManifestList));
    }
    // After a rollback, or in a new table of the same name, that id is another snapshot.
    return snapshot?.deltaManifestList === known.deltaManifestList ? deltas.flat() : undefined;
  }
}

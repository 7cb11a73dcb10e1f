import type { StateParts, StateStore } from '../state/store.ts';
import { damaged, type StateFile, type StepState } from './checkpoint.ts';
import type { CheckpointLog } from './checkpoint-log.ts';
import { checksumOf, seal, unseal } from './sealed-file.ts';

const FORMAT = { name: 'state file', magic: 'TRST', version: 1 };
/** A file is closed at the first key group that takes it past this. */
const FILE_BYTES = 64 * 2 ** 20;
/** Bounds the reads of a restore, and the list of files in each checkpoint. */
const MAX_CHANGE_FILES = 256;

type SavedStore = Pick<StepState, 'tables' | 'files' | 'base'>;

/** The state files that one checkpoint adds. */
export class NewStateFiles {
  readonly files = new Map<string, Buffer>();

  constructor(private readonly checkpointId: number) {}

  /** Adds what has changed in a step since `previous`, or folds it all into a new base. */
  save(store: StateStore, previous: SavedStore | undefined): SavedStore {
    const tables = store.describe();
    const entries = tables.reduce((sum, table) => sum + table.entries, 0);
    const kept = previous && !isWorthFolding(previous, entries, store.removals) ? previous : undefined;
    const added = splitBySize(store.snapshot(!kept)).map((parts) => this.#add(parts));
    return {
      tables,
      files: [...(kept?.files ?? []), ...added],
      base: kept?.base ?? { files: added.length, entries },
    };
  }

  #add(parts: StateParts): StateFile {
    // No two runs on one state write the same checkpoint id with files, since each claims one of its own first.
    const name = `${this.checkpointId}-${this.files.size}`;
    const file = seal(FORMAT, parts);
    this.files.set(name, file);
    return { name, bytes: file.length, checksum: checksumOf(file) };
  }
}

/** Folding once the changes outweigh the base keeps the bytes written within a small multiple of those changed. */
function isWorthFolding({ files, base }: SavedStore, entries: number, removals: number): boolean {
  const bytesOf = (some: readonly StateFile[]): number => some.reduce((sum, { bytes }) => sum + bytes, 0);
  const changes = files.slice(base.files);
  const shrunk = entries === 0 || entries < base.entries / 2 || removals > entries / 2;
  return (
    shrunk || changes.length >= MAX_CHANGE_FILES || bytesOf(changes) >= bytesOf(files.slice(0, base.files))
  );
}

function splitBySize(parts: StateParts): StateParts[] {
  const files: Map<number, Uint8Array>[] = [];
  let bytes = Infinity;
  for (const [group, part] of parts) {
    if (bytes >= FILE_BYTES) {
      files.push(new Map());
      bytes = 0;
    }
    files.at(-1)!.set(group, part);
    bytes += part.length;
  }
  return files;
}

export async function restoreStore(
  store: StateStore,
  saved: SavedStore,
  checkpoints: CheckpointLog,
): Promise<void> {
  store.checkRestorable(saved.tables);
  for (const { name, checksum } of saved.files) {
    const { bytes, location } = await checkpoints.readStateFile(name);
    const parts = bytes && (unseal(FORMAT, bytes, location) as StateParts | undefined);
    if (!parts || checksumOf(bytes) !== checksum) {
      throw damaged(`the newest checkpoint needs ${location}, which is ${bytes ? 'damaged' : 'missing'}`);
    }
    store.replay(parts);
  }
  store.finishReplay(saved.tables);
}

import fs from 'node:fs/promises';
import path from 'node:path';
import { mapConcurrently } from '../../../../base/concurrency.ts';
import { TailraceError } from '../../../../base/errors.ts';
import { syncFolder } from '../../../../storage/disk.ts';
import { LocalStore } from '../../../../storage/local-store.ts';
import type { ObjectStore } from '../../../../storage/object-store.ts';
import type { LateRecords } from '../options.ts';

const NAME = '_SUCCESS';

export async function writeSuccessFile(target: ObjectStore, folder: string): Promise<void> {
  if (!(target instanceof LocalStore)) return target.write(folder + NAME, new Uint8Array());
  // An empty file is whole at once, and the store's temporary file could be left among the parts.
  const file = target.locate(folder + NAME);
  await fs.mkdir(path.dirname(file), { recursive: true });
  await fs.writeFile(file, '', { flush: true });
  await syncFolder(path.dirname(file));
}

/** Sees to it that none of these folders, which are about to get records, says that it is complete. */
export async function reopenFolders(
  target: ObjectStore,
  folders: readonly string[],
  late: LateRecords,
): Promise<void> {
  await mapConcurrently(folders, async (folder) => {
    if (!(await target.stat(folder + NAME))) return;
    if (late === 'append') return target.delete(folder + NAME);
    throw new TailraceError(
      'data',
      `records have come for ${target.locate(folder)}, whose ${NAME} file says that it is complete. They are kept. ` +
        "Remove that file, run again, and let the partition's readers read it again; or give successFile the option late: 'append'. " +
        "A longer maxDelay on the source, or a later time in successFile's at, leaves more time for such records.",
    );
  });
}

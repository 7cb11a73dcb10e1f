import path from 'node:path';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { Logger } from '../../../base/log.ts';
import { cleanUp } from '../../../storage/clean-up.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { namesInUse } from './files-in-use.ts';

/** The kinds of file that Tailrace writes before a commit. Whatever else is in a table is left alone. */
export const SWEPT =
  /^(manifest\/(index-)?manifest|index\/index|resync\/rows|([^/]+=[^/]*\/)*bucket-\d+\/(data|changelog|index))-[^/]+$/;

/** Deletes the files from before a time that nothing names, apart from those that are spared. Returns how many. */
export async function sweep(
  folder: TableFolder,
  beforeMs: number,
  isSpared: (key: string) => boolean,
  log?: Logger,
): Promise<number> {
  const { store } = folder;
  await store.discardUnfinished(beforeMs, log);
  const old = (await store.objects()).filter(
    ({ key, modifiedMs }) => modifiedMs < beforeMs && SWEPT.test(key) && !isSpared(key),
  );
  const orphans = new Map(old.map(({ key }) => [path.posix.basename(key), key]));
  if (orphans.size === 0) return 0;

  for await (const names of namesInUse(folder)) {
    for (const name of names) orphans.delete(name);
    if (orphans.size === 0) break;
  }
  const deleting = mapConcurrently(orphans.values(), (key) => store.delete(key));
  return (await cleanUp(deleting, log)) ? orphans.size : 0;
}

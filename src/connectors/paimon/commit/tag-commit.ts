import { formatTime } from '../../../base/format.ts';
import { displayName } from '../../../table/schema.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { createTag, findTag, FIRST_DETACHED_ID } from '../format/tags.ts';
import { settingsOf } from '../table-settings.ts';
import type { Author } from './author.ts';
import { planSchemas, underFile } from './bind-schema.ts';
import { History, markOfStep } from './history.ts';
import { type CommitMark } from '../../../replication/contracts/staged.ts';
import type { TableReceipt, TagStep } from './messages.ts';
import { detachedSnapshot } from './next-snapshot.ts';

/** Makes the tag of a commit's step, once: its name is the same in every replay, and what destroys comes after it. */
export async function commitTag(
  folder: TableFolder,
  author: Author,
  receipt: TableReceipt,
  { cause, atMs, logged }: TagStep,
  { commit, step }: { commit: CommitMark; step: number },
): Promise<void> {
  const history = await History.read(folder, author, receipt.adopted);
  if (history.isPast(markOfStep(commit, step))) return;
  const time = new Date(atMs).toISOString().replace(/[-:]|\.\d+/g, '');
  const name = `before-${cause}-${time}-${commit.identifier}-${step}${logged ? '-logged' : ''}`;
  if (!(await findTag(folder, name))) {
    const { bound, newest } = await planSchemas(
      folder,
      logged ? [logged.schema] : [],
      undefined,
      true,
      author,
    );
    history.requireEndsWith(receipt.lastCommit);
    const { retention, manifests } = settingsOf(folder, author.properties, newest);
    const about = {
      commitUser: author.commitUser,
      commitIdentifier: commit.identifier,
      commitKind: 'APPEND',
    } as const;
    // A change of columns needs no snapshot, so the newest schema can be later than the snapshot's own.
    const snapshot = logged
      ? await detachedSnapshot(
          folder,
          FIRST_DETACHED_ID + atMs * 1000 + (step % 1000),
          { ...underFile(logged, bound[0]!), changelog: [], about },
          manifests,
        )
      : history.latest && { ...history.latest, schemaId: newest.id };
    if (!snapshot) return;
    await createTag(folder, name, snapshot, cause === 'mirror' ? undefined : retention.tagMs);
  }
  const { expiresMs = 0 } = (await findTag(folder, name)) ?? {};
  const expiry =
    expiresMs === Infinity ? 'never expires' : `expires at ${formatTime(expiresMs).replace('.000', '')}`;
  const content = logged ? 'the rows that were logged during its resync are' : 'the table as it was is';
  author.log.info(`${displayName(folder.name)}: ${content} in the tag ${name}, which ${expiry}.`);
}

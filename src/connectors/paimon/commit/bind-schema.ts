import { TailraceError } from '../../../base/errors.ts';
import { jsonFile, sameLayout, type SchemaFile, standsFor } from '../format/metadata.ts';
import { schemaKey, type TableFolder } from '../format/table-folder.ts';
import { BUCKET_KEY } from '../options.ts';
import { type Owner, tableGone } from './history.ts';

/**
 * The id under which the table has this schema, after writing it if need be. A file that stands for it is
 * adopted, so a change is never applied twice. `previous` is the id that the schema before it was bound to:
 * the search starts there, since a column can be renamed and renamed back.
 */
export async function bindSchema(
  folder: TableFolder,
  wanted: SchemaFile,
  previous: number | undefined,
  mustExist: boolean,
  owner: Owner,
): Promise<number> {
  for (;;) {
    const latest = await folder.latestSchema();
    if (!latest && (mustExist || wanted.id > 0)) throw tableGone(folder, owner);
    for (let id = Math.max(wanted.id, previous ?? 0); id <= (latest?.id ?? -1); id++) {
      if (standsFor(id === latest!.id ? latest! : await folder.schema(id), wanted)) return id;
    }
    const next = latest
      ? await onTopOf(folder, latest, wanted, Math.max(wanted.id - 1, previous ?? -1))
      : wanted;
    if (await folder.store.create(schemaKey(next.id), jsonFile({ ...next, setsComments: undefined })))
      return next.id;
  }
}

/** Someone else may have changed the table's options since schema `baseId`, but not its columns, except as we do. */
async function onTopOf(
  folder: TableFolder,
  latest: SchemaFile,
  wanted: SchemaFile,
  baseId: number,
): Promise<SchemaFile> {
  const base = baseId < 0 ? undefined : await folder.schema(baseId);
  const isUnchanged = base && sameLayout(base, latest) && base.highestFieldId === latest.highestFieldId;
  if (isUnchanged || (sameLayout(latest, wanted) && latest.highestFieldId === wanted.highestFieldId)) {
    const { fields, highestFieldId, primaryKeys, timeMillis } = wanted;
    const options = Object.fromEntries([
      ...Object.entries(latest.options).filter(([name]) => name !== BUCKET_KEY),
      ...Object.entries(wanted.options).filter(([name]) => name === BUCKET_KEY),
    ]);
    return {
      ...latest,
      id: latest.id + 1,
      fields,
      highestFieldId,
      primaryKeys,
      options,
      ...(wanted.setsComments && { comment: wanted.comment }),
      timeMillis,
    };
  }
  throw new TailraceError(
    'state',
    base
      ? `someone else changed the columns of ${folder.label} while this run was changing ` +
          `them too. Delete its schema files after ${schemaKey(baseId)}, or run with --resync and a new state directory.`
      : `someone else created a different table at ${folder.store.locate()} while this run was creating its own. ` +
          'Run with --resync and a new state directory.',
  );
}

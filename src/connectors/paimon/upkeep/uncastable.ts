import { groupBy } from '../../../base/collections.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import { holds, widensInPlace } from '../../../cdc/types.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { parseType } from '../format/types.ts';

/**
 * The files that we can read under `schema` and Java cannot: they have a TIME field whose precision has grown since.
 * Tailrace makes no such change, but its tables can have one from an earlier version.
 */
export async function uncastableFiles(
  folder: TableFolder,
  schema: SchemaFile,
  files: readonly ManifestEntry[],
): Promise<ManifestEntry[]> {
  const types = typesOf(schema);
  // This spares most tables the reading of their older schemas.
  if (![...types.values()].some((type) => type?.name === 'TIME' && type.precision > 0)) return [];
  let found: ManifestEntry[] = [];
  for (const [id, entries] of groupBy(files, ({ _FILE }) => Number(_FILE._SCHEMA_ID))) {
    if (id >= schema.id) continue;
    const written = await folder.schema(id);
    const isUncastable = [...typesOf(written)].some(([field, old]) => {
      const type = types.get(field);
      return type && old && holds(type, old) && !widensInPlace(type, old);
    });
    // Under another key, the table is about to be emptied.
    if (isUncastable && keyOf(written) === keyOf(schema)) found = found.concat(entries);
  }
  return found;
}

function typesOf({ fields }: SchemaFile): Map<number, ColumnType | undefined> {
  return new Map(fields.map(({ id, type }) => [id, parseType(type)]));
}

function keyOf({ fields, primaryKeys }: SchemaFile): string {
  const key = primaryKeys.map((name) => fields.find((field) => field.name === name)!);
  return JSON.stringify(key.map(({ id, type }) => [id, parseType(type)]));
}

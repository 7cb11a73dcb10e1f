import { jsonFile, type SchemaFile } from './metadata.ts';
import { schemaKey, type TableFolder } from './table-folder.ts';
import { isNullable, parseType, type TypeJson, typeJson } from './types.ts';

/**
 * Migrates a table in which the first release gave a TIME field more digits. Java has no cast between two precisions,
 * so it fails on the files of the older schemas. A TIME is stored in milliseconds at any precision, so those schemas
 * can say the newest one, and then every snapshot, changelog and tag can be read with no data file touched.
 */
export async function alignTimePrecision(folder: TableFolder, newest: SchemaFile): Promise<void> {
  const precisions = new Map(newest.fields.map(({ id, type }) => [id, precisionOf(type) ?? 0]));
  // This spares most tables the reading of their older schemas.
  if (![...precisions.values()].some((precision) => precision > 0)) return;
  for (let id = 0; id < newest.id; id++) {
    const schema = await folder.schema(id);
    const fields = schema.fields.map((field) => {
      const precision = precisions.get(field.id) ?? 0;
      if ((precisionOf(field.type) ?? Infinity) >= precision) return field;
      return { ...field, type: typeJson({ name: 'TIME', precision }, isNullable(field.type)) };
    });
    if (fields.some((field, index) => field !== schema.fields[index]))
      await folder.store.write(schemaKey(id), jsonFile({ ...schema, fields }));
  }
}

/** Undefined for any type but TIME. */
function precisionOf(json: TypeJson): number | undefined {
  const type = parseType(json);
  return type?.name === 'TIME' ? type.precision : undefined;
}

import { INSERT } from '../../../cdc/change-batch.ts';
import type { Column, ColumnType } from '../../../cdc/schema.ts';
import { typeText } from '../../../cdc/types.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import { type Field, KIND_FIELD, optionsOf, type SchemaFile, SEQUENCE_FIELD } from '../format/metadata.ts';
import { unreadable } from '../format/refusals.ts';
import { bucketFolder, type TableFolder } from '../format/table-folder.ts';
import { describeType, isNullable, parseType } from '../format/types.ts';
import type { FileRecords } from './merge.ts';
import { readColumns } from './parquet-columns.ts';
import { partitionPath } from './partition-path.ts';
import { decodeStoredRow, type Value } from './values.ts';
import { widening } from './widening.ts';

/** Loads a table's data and changelog files as rows of one schema, whichever schema each was written under. */
export class FileLoader {
  readonly columns: readonly Column[];
  /** The primary key without the partition columns. */
  readonly #keyIndexes: readonly number[];
  readonly #partitionColumns: readonly Column[];
  readonly #writtenSchemas = new Map<bigint, SchemaFile>();

  constructor(
    private readonly folder: TableFolder,
    private readonly schema: SchemaFile,
  ) {
    const { fields, primaryKeys, partitionKeys } = schema;
    const indexOf = (name: string): number => fields.findIndex((field) => field.name === name);
    this.columns = fields.map((field) => ({
      name: field.name,
      type: typeOf(field),
      nullable: isNullable(field.type),
    }));
    this.#keyIndexes = primaryKeys.filter((name) => !partitionKeys.includes(name)).map(indexOf);
    this.#partitionColumns = partitionKeys.map((name) => this.columns[indexOf(name)]!);
  }

  partition({ _PARTITION }: ManifestEntry): Value[] {
    return decodeStoredRow(
      _PARTITION,
      this.#partitionColumns.map(({ type }) => type),
    );
  }

  firstKey({ _FILE }: ManifestEntry): Value[] {
    return decodeStoredRow(
      _FILE._MIN_KEY,
      this.#keyIndexes.map((index) => this.columns[index]!.type),
    );
  }

  async load(entry: ManifestEntry): Promise<FileRecords> {
    const { _ROW_COUNT, _SCHEMA_ID } = entry._FILE;
    const length = Number(_ROW_COUNT);
    // Names change and are reused; only the id of a field lasts.
    const { fields } = await this.#writtenSchema(_SCHEMA_ID);
    const written = this.schema.fields.map(({ id }) => fields.find((field) => field.id === id));
    const wanted = new Map(written.flatMap((field) => (field ? [[field.name, typeOf(field)] as const] : [])));
    if (this.#keyIndexes.length > 0) {
      wanted.set(SEQUENCE_FIELD.name, { name: 'BIGINT' }).set(KIND_FIELD.name, { name: 'TINYINT' });
    }
    const stored = await this.folder.load(this.#fileKey(entry), (bytes) =>
      readColumns(bytes, wanted, length),
    );
    const columns = written.map((field, index) =>
      field ? widened(stored.get(field.name)!, typeOf(field), this.columns[index]!) : [],
    );
    const keys = this.#keyIndexes.map((index) => columns[index]!);
    const [sequences, kinds] = [stored.get(SEQUENCE_FIELD.name), stored.get(KIND_FIELD.name)];
    return {
      length,
      row: (index) => columns.map((values) => values[index] ?? null),
      key: (index) => keys.map((values) => values[index]!),
      sequence: (index) => (sequences?.[index] ?? 0n) as bigint,
      kind: (index) => (kinds?.[index] ?? INSERT) as number,
    };
  }

  async #writtenSchema(id: bigint): Promise<SchemaFile> {
    if (!this.#writtenSchemas.has(id)) this.#writtenSchemas.set(id, await this.folder.schema(Number(id)));
    return this.#writtenSchemas.get(id)!;
  }

  #fileKey(entry: ManifestEntry): string {
    const { _FILE_NAME, _EXTERNAL_PATH } = entry._FILE;
    if (_EXTERNAL_PATH) throw unreadable(`A data file outside its table (${_EXTERNAL_PATH})`);
    if (!_FILE_NAME.endsWith('.parquet')) {
      throw unreadable(`The file format ${_FILE_NAME.split('.').at(-1)}`);
    }
    const partition = partitionPath(this.#partitionColumns, this.partition(entry), optionsOf(this.schema));
    return `${partition}${bucketFolder(entry._BUCKET)}/${_FILE_NAME}`;
  }
}

function typeOf({ name, type }: Field): ColumnType {
  const parsed = parseType(type);
  if (!parsed) throw unreadable(`The type ${describeType(type)} of column ${name}`);
  return parsed;
}

function widened(values: Value[], from: ColumnType, { name, type }: Column): Value[] {
  if (typeText(from) === typeText(type)) return values;
  const widen = widening(from, type);
  if (widen) return values.map((value) => (value === null ? null : widen(value)));
  throw unreadable(`The change of column ${name} from ${typeText(from)} to ${typeText(type)}`);
}

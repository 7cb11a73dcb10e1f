import { modernName } from '../values/collations.ts';
import { type ColumnDefinition, type ColumnKind, labelledSize } from './definition.ts';

/** A row of information_schema.columns. */
export interface ColumnRow {
  name: string;
  dataType: string;
  declared: string;
  nullable: string;
  characters: number | null;
  bytes: number | null;
  digits: number | null;
  scale: number | null;
  fraction: number | null;
  charset: string | null;
  collation: string | null;
  extra: string | null;
  comment: string;
  expression: string;
}

const INTEGER_BYTES: Record<string, number> = { tinyint: 1, smallint: 2, mediumint: 3, int: 4, bigint: 8 };
const LENGTH_BYTES: Record<string, number> = { tiny: 1, '': 2, medium: 3, long: 4 };

/** Undefined for a type that Tailrace does not know. */
export function describeColumn(row: ColumnRow): ColumnDefinition | undefined {
  const labelled = row.dataType === 'enum' || row.dataType === 'set';
  const charset = modernName(row.charset ?? 'binary');
  const members = labelled ? parseMembers(row.declared, charset) : [];
  const storage = storageOf(row, members.length);
  if (!storage) return undefined;
  const extra = row.extra ?? '';
  return {
    name: row.name,
    kind: storage[0],
    size: storage[1],
    scale: row.dataType === 'decimal' ? row.scale! : 0,
    nullable: row.nullable === 'YES',
    unsigned: !labelled && row.declared.includes(' unsigned'),
    hasDisplayWidth: /^tinyint\(1\)$|^float\(/.test(row.declared),
    charset,
    collation: modernName(row.collation ?? 'binary'),
    length: row.characters ?? 0,
    members,
    comment: row.comment,
    ...(extra.includes('auto_increment') && { filledBy: 'counter' }),
    ...(/(VIRTUAL|STORED) GENERATED/.test(extra) && { filledBy: 'expression' }),
  };
}

function storageOf(row: ColumnRow, members: number): [ColumnKind, size: number] | undefined {
  const type = row.dataType;
  if (type in INTEGER_BYTES) return ['integer', INTEGER_BYTES[type]!];
  const blobSize = /^(tiny|medium|long|)(?:blob|text)$/.exec(type)?.[1];
  if (blobSize !== undefined) return ['blob', LENGTH_BYTES[blobSize]!];
  if (/^geom|^(multi)?(point|linestring|polygon)$/.test(type)) return ['geometry', 4];
  switch (type) {
    case 'float':
    case 'double':
    case 'year':
    case 'date':
      return [type, 0];
    case 'decimal':
    case 'bit':
      return [type, row.digits!];
    case 'time':
    case 'datetime':
    case 'timestamp':
      return [type, row.fraction!];
    case 'char':
    case 'binary':
      return ['char', row.bytes!];
    case 'varchar':
    case 'varbinary':
      return ['varchar', row.bytes!];
    case 'enum':
    case 'set':
      return [type, labelledSize(type, members)];
    case 'json':
      return [type, 4];
    case 'vector':
      return ['blob', 4];
    default:
      return undefined;
  }
}

const ESCAPES: Record<string, string> = { "''": "'", '\\0': '\0', '\\n': '\n', '\\r': '\r', '\\\\': '\\' };

function parseMembers(declared: string, charset: string): (string | null)[] {
  // The server describes labels in utf8mb3, so an emoji comes out as a question mark.
  const mayHide = /^(utf8mb4|utf16|utf32|gb18030)/.test(charset);
  return [...declared.matchAll(/(x?)'((?:[^']|'')*)'/g)].map(([, hex, label = '']) =>
    hex || (mayHide && label.includes('?'))
      ? null
      : label.replace(/''|\\[0nr\\]/g, (escape) => ESCAPES[escape]!),
  );
}

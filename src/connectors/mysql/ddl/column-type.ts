import type { ColumnKind } from '../catalog/definition.ts';
import type { Token } from './lexer.ts';
import { hasMode } from './session.ts';
import type { Tokens } from './tokens.ts';

/** A column's type as it was written, with its synonyms resolved. */
export interface DeclaredType {
  readonly kind: ColumnKind | 'vector';
  /** Bytes of an integer, or of the length of a blob. */
  readonly bytes?: number;
  /** The numbers in brackets. */
  readonly numbers: readonly number[];
  readonly labels: readonly Token[];
  readonly unsigned: boolean;
  readonly charset?: string;
  /** BINARY after a text type, which asks for the `_bin` collation. */
  readonly comparesBytes: boolean;
}

type BaseType = Pick<DeclaredType, 'kind' | 'bytes' | 'charset'> & Partial<DeclaredType>;

const SYNONYMS: [names: string, type: BaseType][] = [
  ['TINYINT, INT1', { kind: 'integer', bytes: 1 }],
  ['BOOL, BOOLEAN', { kind: 'integer', bytes: 1, numbers: [1] }],
  ['SMALLINT, INT2', { kind: 'integer', bytes: 2 }],
  ['MEDIUMINT, MIDDLEINT, INT3', { kind: 'integer', bytes: 3 }],
  ['INT, INTEGER, INT4', { kind: 'integer', bytes: 4 }],
  ['BIGINT, INT8', { kind: 'integer', bytes: 8 }],
  ['SERIAL', { kind: 'integer', bytes: 8, unsigned: true }],
  ['FLOAT, FLOAT4', { kind: 'float' }],
  ['DOUBLE, DOUBLE PRECISION, FLOAT8, FLOAT8 PRECISION, REAL', { kind: 'double' }],
  ['DECIMAL, DEC, NUMERIC, FIXED', { kind: 'decimal' }],
  ['BIT', { kind: 'bit' }],
  ['YEAR, SQL_TSI_YEAR', { kind: 'year' }],
  ['DATE', { kind: 'date' }],
  ['TIME', { kind: 'time' }],
  ['DATETIME', { kind: 'datetime' }],
  ['TIMESTAMP', { kind: 'timestamp' }],
  ['CHAR', { kind: 'char' }],
  ['NCHAR, NATIONAL CHAR', { kind: 'char', charset: 'utf8mb3' }],
  ['BINARY', { kind: 'char', charset: 'binary' }],
  ['VARCHAR, CHAR VARYING', { kind: 'varchar' }],
  [
    'NVARCHAR, NATIONAL VARCHAR, NCHAR VARCHAR, NATIONAL CHAR VARYING, NCHAR VARYING',
    { kind: 'varchar', charset: 'utf8mb3' },
  ],
  ['VARBINARY', { kind: 'varchar', charset: 'binary' }],
  ['TINYTEXT', { kind: 'blob', bytes: 1 }],
  ['TEXT', { kind: 'blob', bytes: 2 }],
  ['MEDIUMTEXT, LONG, LONG VARCHAR, LONG CHAR VARYING', { kind: 'blob', bytes: 3 }],
  ['LONGTEXT', { kind: 'blob', bytes: 4 }],
  ['TINYBLOB', { kind: 'blob', bytes: 1, charset: 'binary' }],
  ['BLOB', { kind: 'blob', bytes: 2, charset: 'binary' }],
  ['MEDIUMBLOB, LONG VARBINARY', { kind: 'blob', bytes: 3, charset: 'binary' }],
  ['LONGBLOB', { kind: 'blob', bytes: 4, charset: 'binary' }],
  ['ENUM', { kind: 'enum' }],
  ['SET', { kind: 'set' }],
  ['JSON', { kind: 'json' }],
  ['VECTOR', { kind: 'vector' }],
  ['GEOMETRY, GEOMETRYCOLLECTION, GEOMCOLLECTION, POINT, LINESTRING, POLYGON', { kind: 'geometry' }],
  ['MULTIPOINT, MULTILINESTRING, MULTIPOLYGON', { kind: 'geometry' }],
];
const TYPES = new Map(SYNONYMS.flatMap(([names, type]) => names.split(', ').map((name) => [name, type])));
const MOST_WORDS = 3;
const SHORT_WORDS = new Map([
  ['CHARACTER', 'CHAR'],
  ['VARCHARACTER', 'VARCHAR'],
]);
const CHARSET_WORDS: Record<string, string> = { ASCII: 'latin1', UNICODE: 'ucs2', BYTE: 'binary' };

export function readType(tokens: Tokens): DeclaredType {
  const base = readTypeName(tokens);
  const type = { numbers: [], labels: [], unsigned: false, comparesBytes: false, ...base };
  if (type.kind === 'enum' || type.kind === 'set')
    type.labels = tokens.bracketedList(() => readLabel(tokens));
  else if (tokens.at('(')) type.numbers = tokens.bracketedList(() => tokens.integer());
  for (;;) {
    if (tokens.takeAny('UNSIGNED', 'ZEROFILL')) type.unsigned = true;
    else if (tokens.take('BINARY')) type.comparesBytes = true;
    else if (tokens.takeCharsetKeyword()) type.charset = tokens.charsetOrCollation();
    else if (tokens.at(...Object.keys(CHARSET_WORDS))) type.charset = CHARSET_WORDS[tokens.next().keyword];
    else if (!tokens.take('SIGNED')) return type;
  }
}

function readTypeName(tokens: Tokens): BaseType {
  if (hasMode(tokens.session, 'realAsFloat') && tokens.take('REAL')) return { kind: 'float' };
  const written = Array.from({ length: MOST_WORDS }, (_, offset) => tokens.peek(offset).keyword);
  for (; written.length > 0; written.pop()) {
    const type = TYPES.get(written.map((word) => SHORT_WORDS.get(word) ?? word).join(' '));
    if (type && tokens.take(...written)) return type;
  }
  throw tokens.unexpected('a column type');
}

/** Unlike other strings, a label can have no introducer and no second part. */
function readLabel(tokens: Tokens): Token {
  if (!['string', 'hex', 'bits'].includes(tokens.peek().kind)) throw tokens.unexpected('a label');
  return tokens.next();
}

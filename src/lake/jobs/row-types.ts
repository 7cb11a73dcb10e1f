// What TypeScript makes of columns that are given as SQL. docs/connectors/paimon-jobs.md has the table of types.

type Sized<Name extends string> = Name | `${Name}(${number})`;

type NumberType = 'TINYINT' | 'SMALLINT' | 'INT' | 'FLOAT' | 'DOUBLE';
type DecimalType = Sized<'DECIMAL'> | `DECIMAL(${number},${number})` | `DECIMAL(${number}, ${number})`;
type InstantType = `${Sized<'TIMESTAMP'>} WITH LOCAL TIME ZONE`;
type TextType = 'STRING' | 'DATE' | Sized<'CHAR' | 'VARCHAR' | 'TIME' | 'TIMESTAMP'>;
type BytesType = 'BYTES' | Sized<'BINARY' | 'VARBINARY'>;
type SqlType =
  'BOOLEAN' | 'BIGINT' | 'ARRAY<STRING>' | NumberType | DecimalType | InstantType | TextType | BytesType;

/** Maps the name of each column to its type. */
export type Columns = { readonly [name: string]: SqlType | `${SqlType} NOT NULL` };

type Value<Type> = Type extends NumberType
  ? number
  : Type extends BytesType
    ? Buffer
    : Type extends 'BIGINT'
      ? bigint
      : Type extends 'BOOLEAN'
        ? boolean
        : Type extends 'ARRAY<STRING>'
          ? (string | null)[]
          : string;

/** A sink also takes the other forms that lose nothing. */
type Input<Type> = Type extends 'TINYINT' | 'SMALLINT' | 'INT' | 'BIGINT'
  ? bigint | number
  : Type extends DecimalType
    ? string | bigint
    : Type extends InstantType
      ? string | Date
      : Type extends BytesType
        ? Uint8Array | { readonly wkb: Uint8Array; readonly srid?: number | null }
        : Type extends 'ARRAY<STRING>'
          ? readonly (string | null)[]
          : Type extends 'BOOLEAN'
            ? boolean | number
            : Value<Type>;

/** A row as `paimon.read` gives it. `paimon.write` takes it too. */
export type RowOf<Given extends Columns> = {
  -readonly [Name in keyof Given]: Given[Name] extends `${infer Type} NOT NULL`
    ? Value<Type>
    : Value<Given[Name]> | null;
};

export type InputRow<Given extends Columns, Key> = {
  readonly [Name in keyof Given]: Given[Name] extends `${infer Type} NOT NULL`
    ? Input<Type>
    : Input<Given[Name]> | (Name extends Key ? never : null);
};

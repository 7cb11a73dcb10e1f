import { messageOf, TailraceError } from '../../base/errors.ts';
import { decodeValue, encodeValue } from '../../state/value-codec.ts';

// Records cross threads as columns. A structured clone of each costs several times as much, and drops prototypes.

type Column =
  | Int32Array
  | Float64Array
  | { readonly text: string; readonly ends: Int32Array }
  /** Plain objects with these fields, in this order. */
  | { readonly names: readonly string[]; readonly fields: readonly Column[] }
  | { readonly encoded: Uint8Array };

export interface PackedRecords {
  readonly count: number;
  readonly column: Column;
}

/** Deeper objects, and cycles, are left to the codec. */
const MAX_DEPTH = 4;
const MAX_FIELDS = 64;
/** V8 cuts a longer piece of a string as a view, which would keep the whole string alive. */
const MAX_COPIED_CHARS = 12;

/** `destination` names the step or sink that the records are on their way to. */
export function pack(records: readonly unknown[], destination: string): PackedRecords {
  try {
    return { count: records.length, column: columnOf(records, 'a record', 0) };
  } catch (error) {
    const fault = messageOf(error).replace('a checkpoint cannot hold', 'cannot be sent to another thread');
    throw new TailraceError('config', `${destination}: ${fault}`);
  }
}

export function unpack({ count, column }: PackedRecords): unknown[] {
  const values = valuesOf(column, count);
  return Array.isArray(values) ? (values as unknown[]) : Array.from(values);
}

function columnOf(values: readonly unknown[], name: string, depth: number): Column {
  const [first] = values;
  const column =
    typeof first === 'number'
      ? numbersOf(values)
      : typeof first === 'string'
        ? textsOf(values)
        : isPlain(first) && depth < MAX_DEPTH && objectsOf(values, name, depth);
  if (column) return column;
  try {
    return { encoded: encodeValue(values, name) };
  } catch (error) {
    // Once more value by value, for a path without the place in the batch.
    for (const value of values) encodeValue(value, name);
    throw error;
  }
}

function numbersOf(values: readonly unknown[]): Column | undefined {
  let isWhole = true;
  for (const value of values) {
    if (typeof value !== 'number') return undefined;
    isWhole &&= Object.is(value | 0, value);
  }
  return isWhole ? new Int32Array(values as number[]) : new Float64Array(values as number[]);
}

function textsOf(values: readonly unknown[]): Column | undefined {
  const ends = new Int32Array(values.length);
  for (let row = 0, end = 0; row < values.length; row++) {
    const value = values[row];
    if (typeof value !== 'string' || value.length > MAX_COPIED_CHARS) return undefined;
    ends[row] = end += value.length;
  }
  return { text: values.join(''), ends };
}

function objectsOf(values: readonly unknown[], name: string, depth: number): Column | undefined {
  const names = Object.keys(values[0] as object);
  if (names.length > MAX_FIELDS || names.includes('__proto__')) return undefined;
  const fields = names.map(() => new Array<unknown>(values.length));
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (!isPlain(value)) return undefined;
    let field = 0;
    for (const key in value) {
      if (key !== names[field]) return undefined;
      fields[field++]![row] = value[key];
    }
    if (field < names.length) return undefined;
  }
  return {
    names,
    fields: fields.map((field, index) => columnOf(field, `${name}.${names[index]}`, depth + 1)),
  };
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function valuesOf(column: Column, count: number): ArrayLike<unknown> {
  if (ArrayBuffer.isView(column)) return column;
  if ('encoded' in column) return decodeValue(column.encoded) as unknown[];
  if ('names' in column)
    return makerOf(column.names)(count, ...column.fields.map((field) => valuesOf(field, count)));
  const { text, ends } = column;
  const texts = new Array<string>(count);
  for (let row = 0, start = 0; row < count; start = ends[row++]!) texts[row] = text.slice(start, ends[row]);
  return texts;
}

type Maker = (count: number, ...fields: ArrayLike<unknown>[]) => object[];

const MAX_MAKERS = 1000;
const makers = new Map<string, Maker>();

/** An object literal is several times quicker than setting fields by name. The names are quoted, so they stay text. */
function makerOf(names: readonly string[]): Maker {
  const literal = names.map((name, index) => `${JSON.stringify(name)}: f${index}[row]`).join();
  if (!makers.has(literal)) {
    if (makers.size === MAX_MAKERS) makers.clear();
    const body = `const all = new Array(count); for (let row = 0; row < count; row++) all[row] = { ${literal} }; return all;`;
    makers.set(literal, new Function('count', ...names.map((_, index) => `f${index}`), body) as Maker);
  }
  return makers.get(literal)!;
}

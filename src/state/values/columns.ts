import { isPlain } from './classes.ts';

// V8 serialises an object in about a microsecond, and columns of numbers at the speed of a copy.

/** Many values, as plain data for the codec. */
export type Column =
  /** The values as they are. */
  | readonly unknown[]
  /** One number that all rows have. */
  | number
  | { readonly ints: Uint8Array }
  | { readonly doubles: Uint8Array }
  | { readonly text: string; readonly ends: Column }
  /** Plain objects with these fields, in this order. */
  | { readonly names: readonly string[]; readonly fields: readonly Column[] }
  | { readonly items: Column; readonly ends: Column };

/**
 * How far objects are split into their fields. What is split comes back as a copy of its own, so state, which may be
 * changed in place through any reference, is split only where it holds no other object.
 */
export type Splitting = 'flat records' | 'nested records' | 'lists of nested records';

/** Deeper objects, and cycles, stay as they are. */
const MAX_DEPTH = 4;
const MAX_FIELDS = 64;
/** V8 cuts a longer piece of a string as a view, which would keep the whole string alive. */
const MAX_COPIED_CHARS = 12;

export function columnOf(values: readonly unknown[], splitting: Splitting): Column {
  if (splitting === 'lists of nested records') return listsOf(values) ?? values;
  return split(values, splitting === 'flat records' ? 0 : MAX_DEPTH - 1);
}

/** Encodes numbers in the most compact kind of column. */
export function numberColumn(doubles: Float64Array): Column {
  if (isConstant(doubles)) return doubles[0]!;
  const ints = new Int32Array(doubles.length);
  for (let at = 0; at < doubles.length; at++)
    if (!Object.is((ints[at] = doubles[at]! | 0), doubles[at])) return { doubles: bytesOf(doubles) };
  return { ints: bytesOf(ints) };
}

export function isConstant(doubles: Float64Array): boolean {
  for (let at = 1; at < doubles.length; at++) if (!Object.is(doubles[at], doubles[0])) return false;
  return true;
}

function bytesOf({ buffer, byteOffset, byteLength }: Int32Array | Float64Array): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** `depth` is how many levels of objects may be split below these. */
function split(values: readonly unknown[], depth: number): Column {
  const [first] = values;
  if (typeof first === 'number') return numbersOf(values) ?? values;
  if (typeof first === 'string') return textsOf(values) ?? values;
  return (isPlain(first) && objectsOf(values, depth)) || values;
}

function numbersOf(values: readonly unknown[]): Column | undefined {
  const doubles = new Float64Array(values.length);
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (typeof value !== 'number') return undefined;
    doubles[row] = value;
  }
  return numberColumn(doubles);
}

function textsOf(values: readonly unknown[]): Column | undefined {
  const ends = new Int32Array(values.length);
  for (let row = 0, end = 0; row < values.length; row++) {
    const value = values[row];
    if (typeof value !== 'string' || value.length > MAX_COPIED_CHARS) return undefined;
    ends[row] = end += value.length;
  }
  return { text: values.join(''), ends: { ints: bytesOf(ends) } };
}

function objectsOf(values: readonly unknown[], depth: number): Column | undefined {
  const names = Object.keys(values[0] as object);
  if (names.length > MAX_FIELDS || names.includes('__proto__')) return undefined;
  // In a loop of its own, the reads of the objects overlap.
  for (let row = 0; row < values.length; row++) if (typeof values[row] !== 'object') return undefined;
  const fields = names.map(() => new Array<unknown>(values.length));
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (!isPlain(value)) return undefined;
    let field = 0;
    for (const name in value) {
      const item = value[name];
      if (name !== names[field] || (depth === 0 && typeof item === 'object' && item !== null))
        return undefined;
      fields[field++]![row] = item;
    }
    if (field < names.length) return undefined;
  }
  return { names, fields: fields.map((field) => split(field, depth - 1)) };
}

function listsOf(values: readonly unknown[]): Column | undefined {
  const ends = new Int32Array(values.length);
  let count = 0;
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (!Array.isArray(value)) return undefined;
    ends[row] = count += value.length;
  }
  const items = itemsIn(values as readonly (readonly unknown[])[], count);
  return { items: split(items, MAX_DEPTH - 1), ends: { ints: bytesOf(ends) } };
}

function itemsIn(lists: readonly (readonly unknown[])[], count: number): unknown[] {
  const items = new Array<unknown>(count);
  let to = 0;
  for (const list of lists) for (const item of list) items[to++] = item;
  return items;
}

export function valuesOf(column: Column, count: number): ArrayLike<unknown> {
  if (typeof column === 'number') return new Array<number>(count).fill(column);
  if ('length' in column) return column;
  // The bytes are copied, since numbers must be aligned.
  if ('ints' in column) return new Int32Array(new Uint8Array(column.ints).buffer);
  if ('doubles' in column) return new Float64Array(new Uint8Array(column.doubles).buffer);
  if ('names' in column)
    return makerOf(column.names)(count, ...column.fields.map((field) => valuesOf(field, count)));
  const ends = valuesOf(column.ends, count) as Int32Array;
  const whole = 'text' in column ? column.text : Array.from(valuesOf(column.items, ends.at(-1)!));
  const pieces = new Array<unknown>(count);
  for (let row = 0, start = 0; row < count; start = ends[row++]!) pieces[row] = whole.slice(start, ends[row]);
  return pieces;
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

import { type Cursor, malformed } from '../wire/cursor.ts';
import { type JsonNode, MAX_DEPTH, parseJson } from './json.ts';

const [REPLACE, INSERT, REMOVE] = [0, 1, 2];

/** A member's name, or an array cell counted from the front or, if negative, from the back. */
type Leg = string | number;

/** Applies the edits that a partial JSON update logs in place of the new value. */
export function applyJsonDiffs(before: JsonNode, diffs: Cursor): JsonNode {
  // Held in an array, the root can be replaced like any other value.
  const holder = [before];
  while (diffs.remaining > 0) {
    const operation = diffs.u8();
    const path = diffs.text(diffs.packed());
    const value = operation === REMOVE ? undefined : parseJson(diffs.section(diffs.packed()));
    if (operation > REMOVE || !edit(holder, [0, ...parsePath(path)], operation, value)) {
      throw malformed(`A partial JSON update at ${path} does not fit the value before it`);
    }
  }
  return holder[0] ?? 'null';
}

function parsePath(path: string): Leg[] {
  const leg = /\.("(?:[^"\\]|\\.)*")|\.([^.["]+)|\[(last)?(?: ?- ?)?(\d*)\]/gy;
  const matches = [...path.slice(1).matchAll(leg)];
  const unreadable = (): Error => malformed(`The JSON path ${path} cannot be read`);
  // Without the limit, one edit after another could nest a value until printing it overflows the stack.
  if (matches.length > MAX_DEPTH || `$${matches.map(([text]) => text).join('')}` !== path) throw unreadable();
  try {
    return matches.map(([, quoted, name, last, index]) =>
      quoted ? (JSON.parse(quoted) as string) : (name ?? (last ? -1 - Number(index) : Number(index))),
    );
  } catch {
    throw unreadable();
  }
}

function edit(
  parent: JsonNode,
  [leg, ...rest]: Leg[],
  operation: number,
  value: JsonNode | undefined,
): boolean {
  const child = childAt(parent, leg!);
  // To MySQL, anything but an array is also the only cell of an array.
  while (child !== undefined && !Array.isArray(child) && (rest[0] === 0 || rest[0] === -1)) rest.shift();
  if (rest.length > 0) return child !== undefined && edit(child, rest, operation, value);
  if (operation !== INSERT && child === undefined) return false;
  if (Array.isArray(parent) && typeof leg === 'number') {
    parent.splice(leg, operation === INSERT ? 0 : 1, ...(value === undefined ? [] : [value]));
    return true;
  }
  if (!(parent instanceof Map) || typeof leg !== 'string') return false;
  if (value === undefined) return parent.delete(leg);
  parent.set(leg, value);
  if (operation !== REPLACE) sortMembers(parent);
  return true;
}

function childAt(parent: JsonNode, leg: Leg): JsonNode | undefined {
  if (typeof leg === 'number') return Array.isArray(parent) ? parent.at(leg) : undefined;
  return parent instanceof Map ? parent.get(leg) : undefined;
}

/** MySQL keeps members by the length of their names, then by their bytes. */
function sortMembers(object: Map<string, JsonNode>): void {
  const members = Array.from(object, ([name, value]) => ({ name, value, bytes: Buffer.from(name) }));
  members.sort((a, b) => a.bytes.length - b.bytes.length || a.bytes.compare(b.bytes));
  object.clear();
  for (const { name, value } of members) object.set(name, value);
}

import { isDeepStrictEqual } from 'node:util';

/** The default of Debezium's `unavailable.value.placeholder`. */
const TEXT = '__debezium_unavailable_value';
/** The name-based UUID of that text. */
const UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';

/** As JSON has it in a column of text, of bytes, of a map, and of an array of text, numbers or UUIDs. */
const TEXT_FORMS = [TEXT, Buffer.from(TEXT).toString('base64'), JSON.stringify({ [TEXT]: TEXT })];
const OBJECT_FORMS = [{ [TEXT]: TEXT }, [TEXT], [...Buffer.from(TEXT)], [UUID]];

/** Whether this stands for a large value that an update left as it was, and that the database did not log. */
export function isPlaceholder(value: unknown): boolean {
  if (typeof value === 'string') return TEXT_FORMS.includes(value);
  return typeof value === 'object' && OBJECT_FORMS.some((form) => isDeepStrictEqual(value, form));
}

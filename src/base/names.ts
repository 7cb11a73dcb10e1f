import { refusal } from './errors.ts';

/** Leaves room, within the 255 bytes of a file name, for what is added around a name. */
const MAX_SEGMENT_BYTES = 180;

/** One file name that stands for `name` and for no other name, and that cannot leave its folder. */
export function pathSegment(name: string): string {
  return name.replace(/^\.|[. ]$|[^\p{L}\p{N}_. -]/gu, (char) =>
    Buffer.from(char).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

export function checkName(name: unknown, what: string): asserts name is string {
  if (typeof name !== 'string' || name.trim() === '') {
    throw refusal(`${what} needs a name as its first argument. Give it non-empty text.`);
  }
  if (Buffer.byteLength(pathSegment(name)) > MAX_SEGMENT_BYTES) {
    throw refusal(
      `${what} has a name of over ${MAX_SEGMENT_BYTES} bytes ("${name.slice(0, 30)}..."). Shorten it.`,
    );
  }
}

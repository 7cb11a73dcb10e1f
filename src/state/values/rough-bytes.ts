const [VALUE_BYTES, MEASURED_ITEMS, MEASURED_DEPTH] = [16, 32, 5];

/** About what a value takes on the heap. Of a long list only some items are measured, to keep this cheap. */
export function roughBytes(value: unknown, depth = 0): number {
  if (typeof value === 'string') return VALUE_BYTES + value.length;
  if (ArrayBuffer.isView(value)) return 4 * VALUE_BYTES + value.byteLength;
  if (typeof value !== 'object' || value === null || depth === MEASURED_DEPTH) return VALUE_BYTES;
  const items: readonly unknown[] = Array.isArray(value)
    ? value
    : value instanceof Set || value instanceof Map
      ? [...value]
      : Object.values(value);
  const stride = Math.ceil(items.length / MEASURED_ITEMS);
  let bytes = 2 * VALUE_BYTES;
  for (let at = 0; at < items.length; at += stride) bytes += stride * roughBytes(items[at], depth + 1);
  return bytes;
}

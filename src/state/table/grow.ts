/** The column itself if it has a place at `index`, else a copy with room to spare. */
export function withRoom<Column extends Int32Array | Float64Array | Uint8Array>(
  column: Column,
  index: number,
): Column {
  if (index < column.length) return column;
  const grown = new (column.constructor as new (length: number) => Column)(2 * index + 2);
  grown.set(column);
  return grown;
}

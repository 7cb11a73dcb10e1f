/** Groups and their items keep the order in which they came. Node 20 lacks `Map.groupBy`. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function sumOf<T>(items: readonly T[], amountOf: (item: T) => number | bigint): number {
  return items.reduce((sum, item) => sum + Number(amountOf(item)), 0);
}

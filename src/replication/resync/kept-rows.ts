/**
 * The rows that only the sink has, because their removal was withheld, by their sequence numbers. A row that is written
 * again gets a new number, and so leaves. The ranges ascend, and each ends before its second number.
 */
export type KeptRows = readonly (readonly [from: number, to: number])[];

export function isKept(kept: KeptRows, sequence: number): boolean {
  let [low, high] = [0, kept.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (kept[middle]![1] <= sequence) low = middle + 1;
    else high = middle;
  }
  return low < kept.length && kept[low]![0] <= sequence;
}

/** `to` is not below any number in `kept`. */
export function withKept(kept: KeptRows, from: number, to: number): KeptRows {
  const touched = kept.find((range) => range[1] >= from);
  return [...kept.filter((range) => range[1] < from), [Math.min(from, touched?.[0] ?? from), to]];
}

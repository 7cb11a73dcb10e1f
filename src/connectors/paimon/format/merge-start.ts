/**
 * Where the newest of some files start that are worth merging, given their sizes; the length if none are. A file
 * takes part only once those after it are as large together, so a record is rewritten a logarithmic number of times.
 */
export function mergeStart(sizes: readonly number[]): number {
  let start = sizes.length;
  for (let index = sizes.length - 1, later = 0; index >= 0; later += sizes[index--]!)
    if (sizes[index]! <= later) start = index;
  return start;
}

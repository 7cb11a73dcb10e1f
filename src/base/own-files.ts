/** A file of this package, by its path from the folder of the code. The build keeps this module one folder deep. */
export function ownFile(path: string): URL {
  return new URL(`../${path}`, import.meta.url);
}

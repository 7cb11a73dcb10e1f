/** Returns the URL of a file in this package's built code. The build keeps this module one folder deep. */
export function ownFile(path: string): URL {
  return new URL(`../${path}`, import.meta.url);
}

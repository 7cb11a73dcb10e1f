/** A place in one server's binlog. */
export interface LogOffset {
  readonly file: string;
  readonly offset: number;
}

/** A file begins with four magic bytes. */
export const FIRST_EVENT_OFFSET = 4;

/** Orders binlog files by their number, which can outgrow its six digits. */
export function compareFiles(a: string, b: string): number {
  return a.length - b.length || (a < b ? -1 : a > b ? 1 : 0);
}

export function isAtOrPast(place: LogOffset, mark: LogOffset): boolean {
  return (compareFiles(place.file, mark.file) || place.offset - mark.offset) >= 0;
}

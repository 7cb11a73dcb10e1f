import type { Lines } from '../text/lines.ts';
import type { Dialect, Row, RowFault } from './dialect.ts';
import { EscapedRow } from './escaped-row.ts';

const SPACE = 0x20;

export const isBlank = (cell: string): boolean => cell.trim() === '';

/** How many cells there are without the empty ones at the end. */
export function filledWidth(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => !isBlank(cell)) + 1;
}

/**
 * The row that begins in a line, by RFC 4180 unless the dialect differs. Spaces may stand around a quoted cell, and a
 * quote within an unquoted one is an ordinary character.
 */
export function readRow(lines: Lines, first: number, dialect: Dialect): Row | RowFault {
  const { delimiter, quote, escape } = dialect;
  let line = first;
  let text = lines.texts[line]!;
  // Files that were joined leave byte order marks.
  const start = text.startsWith('\uFEFF') ? 1 : 0;
  if (escape !== undefined) return new EscapedRow(lines, first, dialect, escape).read(start);
  const quoteCode = quote?.charCodeAt(0);
  const cells: string[] = [];
  let quoted: number[] | undefined;
  for (let at = start; ; at += delimiter.length) {
    const opening = skipSpaces(text, at, delimiter);
    if (quote !== undefined && opening < text.length && text.charCodeAt(opening) === quoteCode) {
      if (quoted) quoted.push(cells.length);
      else quoted = [cells.length];
      let cell = '';
      for (at = opening + 1; ;) {
        const end = text.indexOf(quote, at);
        if (end < 0) {
          if (line + 1 === lines.texts.length) return 'open';
          cell += text.slice(at) + lines.breakAfter(line);
          [text, at] = [lines.texts[++line]!, 0];
        } else if (text[end + 1] === quote) {
          cell += text.slice(at, end + 1);
          at = end + 2;
        } else {
          cells.push(cell + text.slice(at, end));
          at = skipSpaces(text, end + 1, delimiter);
          break;
        }
      }
      if (at < text.length && !text.startsWith(delimiter, at)) return 'stray';
    } else {
      const end = text.indexOf(delimiter, at);
      cells.push(end < 0 ? text.slice(at) : text.slice(at, end));
      at = end < 0 ? text.length : end;
    }
    if (at === text.length) return { cells, next: line + 1, quoted };
  }
}

function skipSpaces(text: string, from: number, delimiter: string): number {
  let at = from;
  while (at < text.length && text.charCodeAt(at) === SPACE && !text.startsWith(delimiter, at)) at++;
  return at;
}

import type { Lines } from '../text/lines.ts';

export interface Row {
  readonly cells: string[];
  /** The line after it. */
  readonly next: number;
}

export const isBlank = (cell: string): boolean => cell.trim() === '';

/** How many cells there are without the empty ones at the end. */
export function filledWidth(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => !isBlank(cell)) + 1;
}

/**
 * The row that begins in a line, by RFC 4180. Spaces may stand around a quoted cell, and a quote within an unquoted one
 * is an ordinary character. It is `'open'` if the block ends within quotes, and `'stray'` if text follows a closing quote.
 */
export function readRow(lines: Lines, first: number, delimiter: string): Row | 'open' | 'stray' {
  let line = first;
  let text = lines.texts[line]!;
  const cells: string[] = [];
  // Files that were joined leave byte order marks.
  for (let at = text.startsWith('\uFEFF') ? 1 : 0; ; at += delimiter.length) {
    const start = skipSpaces(text, at, delimiter);
    if (text[start] === '"') {
      let cell = '';
      for (at = start + 1; ;) {
        const quote = text.indexOf('"', at);
        if (quote < 0) {
          if (line + 1 === lines.texts.length) return 'open';
          cell += text.slice(at) + lines.breakAfter(line);
          [text, at] = [lines.texts[++line]!, 0];
        } else if (text[quote + 1] === '"') {
          cell += text.slice(at, quote + 1);
          at = quote + 2;
        } else {
          cells.push(cell + text.slice(at, quote));
          at = skipSpaces(text, quote + 1, delimiter);
          break;
        }
      }
      if (at < text.length && !text.startsWith(delimiter, at)) return 'stray';
    } else {
      const end = text.indexOf(delimiter, at);
      cells.push(end < 0 ? text.slice(at) : text.slice(at, end));
      at = end < 0 ? text.length : end;
    }
    if (at === text.length) return { cells, next: line + 1 };
  }
}

function skipSpaces(text: string, from: number, delimiter: string): number {
  let at = from;
  while (text[at] === ' ' && !text.startsWith(delimiter, at)) at++;
  return at;
}

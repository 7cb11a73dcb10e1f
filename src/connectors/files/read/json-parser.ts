import { messageOf } from '../../../base/errors.ts';
import { hasLongDigits, parseLine } from '../../../base/json.ts';
import { type Parsed, type Parser, unreadable } from './parser.ts';
import type { Lines } from './text/lines.ts';

const ARRAY_REMEDY = "To make JSON Lines of an array, pass the file through `jq -c '.[]'`.";

export function jsonParser(isAtStart: boolean): Parser {
  let isFirst = isAtStart;
  let block: Lines | undefined;
  let parse: (text: string) => unknown;
  return (lines, first, maxRecords) => {
    if (lines !== block)
      parse = lines.encoding.unitBytes > 1 || hasLongDigits(lines.bytes) ? parseLine : JSON.parse;
    block = lines;
    const { texts } = lines;
    const records: unknown[] = [];
    const places: number[] = [];
    const bad: Parsed['bad'] = [];
    let line = first;
    for (; line < texts.length && records.length + bad.length < maxRecords; line++) {
      // Trimming also takes the byte order mark of a file that was joined to another.
      const text = texts[line]!.trim();
      let reason = lines.encodingFault(line, line + 1);
      if (reason === undefined) {
        if (text === '') continue;
        if (isFirst) refuseArray(lines, line, text);
        isFirst = false;
        try {
          records.push(parse(text));
          places.push(line);
          continue;
        } catch (error) {
          reason = `it is not JSON (${messageOf(error)}). ${remedyFor(text)}`;
        }
      }
      bad.push({ first: line, next: line + 1, reason });
    }
    return {
      records,
      bad,
      next: line,
      spanOf: (index) => ({ first: places[index]!, next: places[index]! + 1 }),
    };
  };
}

/** In a .json file an array is a list of records, and taking it for one record would go unnoticed. */
function refuseArray(lines: Lines, line: number, text: string): void {
  if (text === '[') throw unreadable(lines, line, `it begins a JSON array. ${ARRAY_REMEDY}`);
  if (text.startsWith('[') && /\.json(\.gz)?$/i.test(lines.place.name))
    throw unreadable(
      lines,
      line,
      `it holds a JSON array. ${ARRAY_REMEDY} If each line is a record, name the file .jsonl.`,
    );
}

function remedyFor(text: string): string {
  if (text === '{') return 'To put each value on one line, pass the file through `jq -c .`.';
  if (/^[^[{].*[,;\t]/.test(text)) return "If the input is CSV, give files.read() the option format: 'csv'.";
  return 'Each line must hold one whole value; correct it and run again.';
}

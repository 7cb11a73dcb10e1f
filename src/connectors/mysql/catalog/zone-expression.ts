import { folded } from '../ddl/fold.ts';
import { DEFAULT_SESSION } from '../ddl/session.ts';
import { Tokens } from '../ddl/tokens.ts';
import { dependsOnZone, readMentions } from '../ddl/zone-dependence.ts';
import type { ColumnDefinition } from './definition.ts';
import type { ColumnRow } from './describe-column.ts';

/** Gives their expressions to the VIRTUAL columns whose values depend on the session's time zone. */
export function withZoneExpressions(
  columns: readonly ColumnDefinition[],
  rows: readonly ColumnRow[],
): ColumnDefinition[] {
  const result = [...columns];
  // An expression can name only the generated columns before its own.
  for (const [index, column] of columns.entries()) {
    const { extra, expression } = rows[index]!;
    if (!extra?.includes('VIRTUAL GENERATED')) continue;
    const zoneExpression = toSql(expression);
    const inputs = inputsOf(zoneExpression, result).map((input) => result[input]!);
    const isAlias = /^`(?:[^`]|``)*`$/.test(zoneExpression);
    if (isAlias && [column, ...inputs].every((each) => each.kind === 'timestamp' && !each.zoneExpression))
      continue;
    // A batch holds a spatial value as GeoJSON, from which the server would not get the same value back.
    if ([column, ...inputs].some(({ kind }) => kind === 'geometry')) continue;
    if (dependsOnZone(column, mentionsOf(zoneExpression), result))
      result[index] = { ...column, zoneExpression };
  }
  return result;
}

/** The places of the columns that an expression of the server reads. It quotes every name. */
export function inputsOf(expression: string, columns: readonly ColumnDefinition[]): number[] {
  const names = new Set<string>();
  for (const tokens = new Tokens(expression, DEFAULT_SESSION); !tokens.atEnd;) {
    const { kind, text } = tokens.next();
    if (kind === 'name') names.add(folded(text));
  }
  return columns.flatMap(({ name }, index) => (names.has(folded(name)) ? [index] : []));
}

export function mentionsOf(expression: string): string[] {
  return readMentions(new Tokens(`(${expression})`, DEFAULT_SESSION));
}

const NAME_OR_STRING = /`(?:[^`]|``)*`|\b(_\w+)('(?:[^'\\]|\\[^])*')|'(?:[^'\\]|\\[^])*'/g;

/**
 * information_schema escapes an expression once more, and shows each of its bytes as a character. The names are
 * in UTF-8, and each string is in the character set that stands before it.
 */
function toSql(described: string): string {
  const bytesOf = (text: string): Buffer =>
    Buffer.from(text, /[\u0100-\uffff]/.test(described) ? 'utf8' : 'latin1');
  const escaped: Record<string, string> = { 0: '\0', n: '\n', r: '\r', Z: '\x1a' };
  return described
    .replace(/\\([^])/g, (_, character: string) => escaped[character] ?? character)
    .replace(NAME_OR_STRING, (text, charset?: string, string?: string) => {
      if (!string) return bytesOf(text).toString();
      return `${charset} x'${bytesOf(new Tokens(string, DEFAULT_SESSION).next().text).toString('hex')}'`;
    });
}

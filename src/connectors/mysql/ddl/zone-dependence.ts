import type { ColumnDefinition } from '../catalog/definition.ts';
import { folded } from './fold.ts';
import type { Tokens } from './tokens.ts';

/** Moves past an expression in brackets, and returns its names and words in lower case. */
export function readMentions(tokens: Tokens): string[] {
  const mentions: string[] = [];
  tokens.skipBrackets(({ kind, text }) => {
    if (kind === 'name' || kind === 'word') mentions.push(folded(text));
  });
  return mentions;
}

/** Whether a VIRTUAL column, whose expression has these mentions, may differ by the session's time zone. */
export function dependsOnZone(
  column: ColumnDefinition,
  mentions: readonly string[],
  columns: readonly ColumnDefinition[],
): boolean {
  return (
    column.kind === 'timestamp' ||
    mentions.includes('from_unixtime') ||
    columns.some((other) => isZoned(other) && mentions.includes(folded(other.name)))
  );
}

/** Whether an expression that reads the column sees it by the session's time zone. */
export function isZoned({ kind, zoneExpression }: ColumnDefinition): boolean {
  return kind === 'timestamp' || zoneExpression !== undefined;
}

import { printable } from '../base/log.ts';

const COMMENT = '-- ';

/** It stays on one line, since what followed a line feed in a name would be run. */
export function sqlComment(text: string): string {
  return COMMENT + printable(text).replaceAll('\n', '\\x0a');
}

/** The fixes of some findings, each once, as input for the `mysql` client. */
export function fixScript(fixes: readonly string[]): string {
  const lines = [...new Set(fixes)].map((fix) =>
    fix.startsWith(COMMENT) ? sqlComment(fix.slice(COMMENT.length)) : safeStatement(fix),
  );
  // The client takes its character set from the locale.
  const charset = lines.some((line) => /\P{ASCII}/u.test(line)) ? ['SET NAMES utf8mb4;'] : [];
  return [sqlComment('To mend this, run as a MySQL administrator:'), ...charset, ...lines].join('\n');
}

/** A quoted name has no escapes, and a terminal or the client would act on a control character in it. */
function safeStatement(statement: string): string {
  if (!/\p{Cc}/u.test(statement)) return statement;
  const hex = Buffer.from(statement.replace(/;$/, '')).toString('hex');
  return `${sqlComment(statement)}\nSET @fix = _utf8mb4 X'${hex}'; PREPARE fix FROM @fix; EXECUTE fix;`;
}

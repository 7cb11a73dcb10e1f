import { groupBy } from '../base/collections.ts';
import { TailraceError } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import { writeLog } from '../base/log.ts';
import { fixScript } from './fix-script.ts';
import type { Finding } from '../replication/contracts/findings.ts';

/**
 * Logs the findings with the errors last, where a reader looks first. The SQL of all fixes goes to `printSql`. Returns an
 * error if any finding is one; `goal` completes "before ...".
 */
export function reportFindings(
  findings: readonly Finding[],
  goal: string,
  printSql: (script: string) => void,
): TailraceError | undefined {
  const log = (severity: Finding['severity']): void => {
    for (const message of folded(findings.filter((it) => it.severity === severity)))
      writeLog(severity, message);
  };
  log('notice');
  log('warning');
  const fixes = findings.flatMap(({ fix = [] }) => fix);
  if (fixes.length > 0) printSql(fixScript(fixes));
  log('error');
  const errors = findings.filter(isError);
  if (errors.length === 0) return undefined;
  return new TailraceError(
    errors.every(({ interruption }) => interruption) ? 'transient' : 'config',
    `${formatCount(errors.length, 'problem')} must be mended before ${goal}.`,
  );
}

export function isError({ severity }: Finding): boolean {
  return severity === 'error';
}

/** One message for each kind: that of its first finding, and the subjects of the others. */
function folded(findings: readonly Finding[]): string[] {
  return [...groupBy(findings, (finding) => finding.kind ?? finding).values()].map(([first, ...others]) => {
    if (others.length === 0) return first!.message;
    const subjects = others.map(({ subject }) => subject).join(', ');
    return `${first!.message} The same goes for ${others.length} more: ${subjects}.`;
  });
}

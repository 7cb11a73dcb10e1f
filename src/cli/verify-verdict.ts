import { formatCount } from '../base/format.ts';
import { displayName } from '../table/schema.ts';
import type { MismatchKind } from '../replication/verify/table-audit.ts';
import { EXIT_CODES } from './report.ts';
import type { TableResult } from './verify-report.ts';
import type { Names } from '../replication/contracts/names.ts';

export interface Comparison {
  readonly results: readonly TableResult[];
  /** Rows of changes since the last checkpoint, which the sink need not have yet. */
  readonly loggedRows: number;
}

export interface Occasion {
  readonly names: Names;
  readonly isAfterRepair: boolean;
  /** Whether the pipeline is stopped, so that nothing will copy the `loggedRows`. */
  readonly isStopped: boolean;
}

export interface Verdict {
  readonly lines: readonly string[];
  readonly exitCode: number;
}

const COLLISION_REMEDY =
  'keeps one row for each key, so no repair can mend that. Give the table a key that tells the rows apart, with ' +
  'the primary-keys of a transform; for merged tables, project __schema_name__ and __table_name__, and add them to it.';
const WITHHELD_REMEDY =
  'To have its rows and columns follow, remove schema.change.behavior, include.schema.changes and ' +
  'exclude.schema.changes from the file, and use tailrace run --resync.';

export function differs({ kinds }: TableResult): boolean {
  return kinds.has('difference') || kinds.has('collision') || kinds.has('orphan');
}

/** The last lines of `verify`, and its exit code. Only a comparison that has found nothing at all is a match. */
export function verdictOf(
  { results, loggedRows }: Comparison,
  { names: { source, sink }, isAfterRepair, isStopped }: Occasion,
): Verdict {
  const having = (kind: MismatchKind): TableResult[] => results.filter(({ kinds }) => kinds.has(kind));
  const skipped = results.filter(({ status }) => status === 'skipped');
  const compared = results.filter(({ status }) => status === 'compared');
  const [differing, withheld] = [results.filter(differs), having('withheld')];
  const lines: string[] = [];
  const say = (tables: readonly TableResult[], sentence: (names: string) => string): void => {
    if (tables.length > 0) lines.push(sentence(tables.map(({ table }) => displayName(table)).join(', ')));
  };

  const examined = formatCount(results.length - skipped.length, 'table');
  say(differing, () => `Found differences in ${differing.length} of ${examined}.`);
  say(
    having('difference').filter(({ kinds }) => !kinds.has('collision')),
    (names) =>
      isAfterRepair
        ? `${names} could not be repaired. Use tailrace run --resync.`
        : `To mend ${names}, run again with --repair.`,
  );
  say(
    having('collision'),
    (names) => `In ${names}, rows of ${source} share a key. ${sink} ${COLLISION_REMEDY}`,
  );
  say(having('orphan'), (names) => `${source} lacks ${names}, and a repair deletes no table.`);
  say(skipped, (names) => `${names} could not be compared.`);
  const fails = lines.length > 0;
  const count = `${formatCount(compared.length, 'table')} compared`;
  say(
    withheld,
    () =>
      `${fails ? '' : `${count}: `}${sink} differs from ${source} by the changes that were withheld from ` +
      `${formatCount(withheld.length, 'table')}.`,
  );
  if (withheld.some(({ status }) => status === 'compared')) lines.push(WITHHELD_REMEDY);
  if (lines.length > 0) return { lines, exitCode: fails ? EXIT_CODES.failure : EXIT_CODES.withheld };
  if (compared.length === 0)
    return {
      lines: [`No table was compared, because ${source} has none that is selected.`],
      exitCode: EXIT_CODES.failure,
    };
  if (loggedRows > 0 && isStopped) {
    const behind = `${count}: ${sink} is behind ${source} by ${formatCount(loggedRows, 'logged row')}, and has no other difference.`;
    return {
      lines: [behind, 'The pipeline is not running. Run it to catch up.'],
      exitCode: EXIT_CODES.behind,
    };
  }
  const limits = [
    ...(having('uncompared').length > 0 ? ['what is listed as not compared'] : []),
    ...(loggedRows > 0 ? [`${formatCount(loggedRows, 'row')} logged since the last checkpoint`] : []),
  ];
  const but = limits.length > 0 ? `, apart from ${limits.join(' and ')}` : '';
  return { lines: [`${count}: ${sink} matches ${source}${but}.`], exitCode: 0 };
}

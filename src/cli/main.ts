#!/usr/bin/env node
import { Command, Option } from 'commander';
import { createRequire } from 'node:module';
import { unsupported } from '../base/errors.ts';
import { LOG_FORMATS, type LogFormat, setLogFormat } from '../base/log.ts';
import { parseInteger } from '../base/units.ts';
import { EXIT_CODES, reportFailure } from './exit.ts';
import { allowForLargeBuffers } from './heap-growth.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const STATE_HELP =
  'where checkpoints are kept: a folder or s3://bucket/folder (default: .tailrace/<job name>)';

const collect = (value: string, values: string[] = []): string[] => [...values, value];
const snapshotId = (text: string): number => parseInteger(text, '--snapshot', 1, Number.MAX_SAFE_INTEGER);
const retryCount = (text: string): number => parseInteger(text, '--retries', 0, 2 ** 31);
const oneOf = (choices: readonly string[], flags: string, help: string): Option =>
  new Option(flags, help).choices(choices);

const program = new Command('tailrace')
  .description('Runs stream jobs, and copies MySQL into Apache Paimon or Iceberg, exactly once.')
  .version(version)
  .addOption(oneOf(LOG_FORMATS, '--log-format <format>', 'how to write to standard error').default('text'))
  .configureHelp({ showGlobalOptions: true })
  .exitOverride(({ exitCode }) => process.exit(exitCode && EXIT_CODES.configuration))
  .showHelpAfterError('Run with --help for the usage.')
  .addHelpText('after', '\nExample:\n  tailrace init && tailrace run job.ts');

// The format is set at once, so that an error in a later flag is reported in that format too.
program.on('option:log-format', (format: LogFormat) => setLogFormat(format));

/** Takes a command's arguments, and then its flags. */
type Action = (...args: never[]) => Promise<void>;

/**
 * Adds a command, with the arguments of an example for its help. Its module is loaded only when it runs, so that running
 * a job loads no database client.
 */
function command(name: string, load: () => Promise<{ default: Action }>, example: string): Command {
  return program
    .command(name)
    .addHelpText('after', `\nExample:\n  tailrace ${name} ${example}`)
    .action(async (...args) => (await load()).default(...(args as never[])));
}

command('init', () => import('./commands/init.ts'), 'copy --pipeline')
  .description('write a job with sample input, or a pipeline from MySQL to Paimon')
  .argument('[dir]', 'where to write it', '.')
  .option('--pipeline', 'write pipeline.yaml in place of job.ts');

const run = command('run', () => import('./commands/run.ts'), 'pipeline.yaml --until-caught-up')
  .description('run a job or a pipeline, or resume it from its state')
  .argument('<file>', 'job.ts, job.mjs or pipeline.yaml')
  .option('--state <dir>', STATE_HELP)
  .option('--checkpoint-interval <duration>', 'how often output is published (default: 5s)')
  .option('--until-caught-up', 'stop once all that the sources held at the start is published')
  .option('--parallelism <n>', 'how many threads, or slots of Flink, run the job (default: 1)')
  .addOption(oneOf(['heap', 'disk'], '--state-backend <kind>', 'where keyed state lives (default: heap)'))
  .option('--from-savepoint <dir>', 'start from this savepoint, unless the state was already started from it')
  .option('--drop-unclaimed-state', 'drop saved state that the job no longer has a place for')
  .option('--resync', 'read the tables again, after a purged binlog or lost state')
  .option(
    '--table <name>',
    'with --resync, read only this table again, such as shop.orders; can be repeated',
    collect,
  )
  .option(
    '--retries <count>',
    'restarts in a row after transient failures (default: no limit, or 20 with --until-caught-up)',
    retryCount,
  )
  .option('--ui <[address:]port>', 'serve the dashboard, /metrics and /healthz (default address: 127.0.0.1)')
  .option('--ui-host <name>', 'a host name by which the dashboard is reached; can be repeated', collect)
  .option(
    '--flink <url>',
    "run on the Flink cluster whose web UI is there, or with 'local' on a Flink of its own",
  )
  .option('--detach', 'with --flink, exit once the job is submitted')
  .option('--env <name>', 'with --flink, send this environment variable along; can be repeated', collect);

command('cancel', () => import('./commands/cancel.ts'), 'job.ts --flink http://localhost:8081')
  .description('end a job on a Flink cluster at once; it can resume from its last checkpoint')
  .argument('<job>', 'job.ts, pipeline.yaml, or its state directory')
  .requiredOption('--flink <url>', "the address of the cluster's web UI")
  .option('--state <dir>', STATE_HELP);

command('savepoint', () => import('./commands/savepoint.ts'), 'job.ts saved/before-upgrade --stop')
  .description('copy the state of a running or stopped job to a folder of its own')
  .argument('<job>', 'job.ts, pipeline.yaml, or its state directory')
  .argument('<dir>', 'a new folder, or s3://bucket/folder')
  .option('--stop', 'stop the job at the savepoint')
  .option('--state <dir>', STATE_HELP);

command('state', () => import('./commands/state.ts'), 'job.ts --key alice')
  .description("list a job's checkpoints with their sizes, or print the state of one key")
  .argument('<job>', 'job.ts, pipeline.yaml, a state directory or a savepoint')
  .option('--key <key>', 'such as alice, 42 or \'["eu",7]\'')
  .option('--state <dir>', STATE_HELP);

command('set-aside', () => import('./commands/set-aside.ts'), 'job.ts --clear >> late.jsonl')
  .description('print the late, rejected and failed records that had no sink, as JSON Lines')
  .argument('<job>', 'job.ts, or its state directory')
  .option('--clear', 'remove those that have been printed')
  .option('--state <dir>', STATE_HELP);

command('watermark', () => import('./commands/watermark.ts'), 'job.ts --reset')
  .description("print a job's saved watermarks, or move them back while it is stopped")
  .argument('<job>', 'job.ts, or its state directory')
  .option('--reset [time]', 'move them back to this time, or without one to the start')
  .option('--state <dir>', STATE_HELP);

command('check', () => import('./commands/check.ts'), 'pipeline.yaml')
  .description('say whether the server, grants and tables will work, and what to change')
  .argument('<pipeline.yaml>')
  .option('--state <dir>', STATE_HELP);

command('verify', () => import('./commands/verify.ts'), 'pipeline.yaml --repair')
  .description(
    'compare the lake with MySQL, and exit with 1 on a difference, 3 on a withheld change, or 4 if it is behind',
  )
  .argument('<pipeline.yaml>')
  .option('--repair', 'mend the differences, through the running pipeline if there is one')
  .option(
    '--table <database.table>',
    'compare only this table of MySQL or the lake; can be repeated',
    collect,
  )
  .option('--state <dir>', STATE_HELP);

const formatOption = (): Option =>
  oneOf(['table', 'jsonl', 'csv'], '--format <format>', 'how to print').default('table');
const GUARD_FLAG = [
  '--no-formula-guard',
  "in CSV, put no ' before text that a spreadsheet would run as a formula",
] as const;

command('query', () => import('./commands/query.ts'), 'pipeline.yaml "SELECT count(*) FROM shop.orders"')
  .description(
    'run SQL on the tables of a pipeline or warehouse, all as of one moment; it needs @duckdb/node-api',
  )
  .argument('<pipeline.yaml or warehouse>')
  .argument('<sql>', "in DuckDB's dialect, with tables named as in shop.orders")
  .option('--tag <name>', 'read each table that has this tag as the tag has it')
  .option('--memory-limit <size>', "spill to TMPDIR beyond this, such as 2gb (default: 80% of the machine's)")
  .addOption(formatOption())
  .option(...GUARD_FLAG)
  .addOption(
    new Option('--output <file.parquet>', 'write the result as Parquet, in place of printing it').conflicts(
      'format',
    ),
  );

/** These flags choose among the snapshots of a table, which a tag does too. */
const SNAPSHOT_FLAGS = ['snapshot', 'changelog', 'follow'];

command('read', () => import('./commands/read.ts'), 'warehouse/shop.db/orders --changelog --format jsonl')
  .description("print the rows of a Paimon or Iceberg table, or Paimon's changelog")
  .argument('<table dir>', 'such as warehouse/shop.db/orders, or pipeline.yaml with --table')
  .option('--table <database.table>', "with a pipeline's file, the table of its sink")
  .option('--snapshot <n>', 'read this snapshot (default: the newest)', snapshotId)
  .addOption(new Option('--tag <name>', 'read the table as this tag has it').conflicts(SNAPSHOT_FLAGS))
  .addOption(new Option('--tags', "list the table's tags").conflicts(['tag', ...SNAPSHOT_FLAGS]))
  .option('--changelog', 'print the changes in place of the rows')
  .option('--follow', 'go on to print the changes of each new snapshot, until Ctrl-C')
  .addOption(formatOption())
  .option(...GUARD_FLAG);

command('compact', () => import('./commands/compact.ts'), 'warehouse/shop.db/orders')
  .description('merge all files of a Paimon or Iceberg table, also while it is being written')
  .argument('<table dir>', 'such as warehouse/shop.db/orders, or pipeline.yaml with --table')
  .option('--table <database.table>', "with a pipeline's file, the table of its sink");

command('purge', () => import('./commands/purge.ts'), 'pipeline.yaml --dry-run')
  .description('erase all but the present rows from the lake and the state, also while the pipeline runs')
  .argument('<pipeline.yaml>')
  .option('--table <database.table>', 'purge only this table of the lake; can be repeated', collect)
  .option('--dry-run', 'say what history would go, and change nothing')
  .option('--state <dir>', STATE_HELP);

/** These flags of flink-cdc.sh are refused. */
const REFUSED_FLAGS = {
  '--flink-home': 'Tailrace needs no Flink. With --flink, it finds one by FLINK_HOME.',
  '--global-config': "Put those settings into the file's pipeline block.",
  '-t, --target': 'Give --flink with the address of a session cluster, or leave it out to run here.',
  '--use-mini-cluster': 'Leave it out: Tailrace runs in its own process.',
  '--jar': 'No driver is needed, and functions come from a TypeScript module.',
  '-s': 'Use --from-savepoint, with a savepoint that Tailrace took.',
  '-n, --allow-nonRestored-state': 'Use --drop-unclaimed-state.',
  '-c, --claim-mode': 'Leave it out: a savepoint is copied, and never changed.',
  '-D': 'Use --checkpoint-interval, --parallelism and --state.',
};
for (const [flags, remedy] of Object.entries(REFUSED_FLAGS)) {
  const option = new Option(`${flags} [value]`).hideHelp();
  run.addOption(option).on(`option:${option.name()}`, () => {
    throw unsupported(option.long ?? flags, remedy);
  });
}

allowForLargeBuffers();
await program.parseAsync().catch(reportFailure);

import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { type CliOptions, runCli, startCli } from './cli.ts';
import { MAIN_VERSION, MARIADB } from './mysql-install.ts';
import { CDC_USER, GTIDS_OFF, MySqlServer } from './mysql-server.ts';
import { changingParallelism } from './parallelism.ts';
import {
  checkAllTables,
  paimonCheck,
  tableChangelog,
  tableColumns,
  tableRows,
  tablesIn,
  tableTags,
} from './paimon.ts';
import { sampled } from './scale.ts';
import { returnSharedServer, takeSharedServer } from './shared-mysql.ts';
import { runWarm } from './warm-cli.ts';
import { tempFolder } from './workspace.ts';

/** A suite that has a server to itself while it runs. It is skipped if there is no MySQL. */
export function describeWithMySql(
  name: string,
  body: (server: () => MySqlServer) => void,
  { version = MAIN_VERSION, flags = [] as string[] } = {},
) {
  const mysqld = inject('mysqld')[version];
  describe.skipIf(!mysqld)(name, () => {
    let server: MySqlServer;
    const isShared =
      process.env.TAILRACE_SHARES_PROCESS === 'true' && version === MAIN_VERSION && flags.length === 0;
    beforeAll(async () => {
      server = await (isShared
        ? takeSharedServer(mysqld!, inject('sharedServers'))
        : MySqlServer.start(mysqld!, flags));
    });
    afterAll(() => server && (isShared ? returnSharedServer(server) : server.remove()));
    body(() => server);
  });
}

/** The other servers that are supported. Most suites run on MySQL 8.4 with GTIDs. */
export const OTHER_SERVERS = [
  { name: 'MySQL 5.7 without GTIDs', version: '5.7', flags: GTIDS_OFF },
  { name: 'MySQL 8.0', version: '8.0', flags: [] },
  { name: 'MySQL 8.4 without GTIDs', version: MAIN_VERSION, flags: GTIDS_OFF },
  { name: 'MariaDB', version: MARIADB, flags: [] },
  { name: 'MySQL 9', version: '9', flags: [] },
];

/** A suite that runs on `count` of the other servers too, which the seed chooses, and on all in the soak. */
export function describeOnEachServer(
  name: string,
  body: (server: () => MySqlServer) => void,
  { count = 1, flags = [] as string[] } = {},
) {
  describeWithMySql(name, body, { flags });
  for (const other of sampled(count, OTHER_SERVERS))
    describeWithMySql(`${name}, on ${other.name}`, body, { ...other, flags: [...other.flags, ...flags] });
}

export type Settings = Partial<Record<'source' | 'sink' | 'pipeline', Record<string, unknown>>> &
  Partial<Record<'route' | 'transform', Record<string, unknown>[]>>;

let databases = 0;

/** A new database, and a pipeline that copies all of it with a changelog. Every table it writes is checked at the end. */
export async function newPipeline(server: MySqlServer, setUp: string, settings: Settings = {}) {
  const database = `db${++databases}`;
  await server.sql(`CREATE DATABASE ${database}`);
  const session = await server.connect(database);
  const sql = async <Row = Record<string, unknown>>(statements: string, values?: unknown[]) =>
    (await session.query(statements, values))[0] as Row[];
  if (setUp) await sql(setUp);
  onTestFinished(() => session.destroy());

  const login = { hostname: '127.0.0.1', port: server.port, ...CDC_USER };
  const files = pipelineFiles(database, { ...settings, source: { ...login, ...settings.source } });

  /** The table equals MySQL, and its changelog replays into it. For integer, text and decimal columns. */
  async function expectMirror(table: string) {
    await expectRows(table, 'SELECT * FROM ??', [table]);
    await files.expectExact(table);
  }

  /** The table has the rows of a query. For integer, text and decimal columns. */
  async function expectRows(table: string, query: string, values?: unknown[]) {
    const lines = (rows: object[]) =>
      rows.map((row) => JSON.stringify(Object.values(row).map((v) => v && String(v)))).sort();
    expect(lines(await files.rows(table))).toEqual(lines(await sql(query, values)));
  }

  /** The warehouse has just the tables, columns and rows of a new copy, which has met no DDL. For any types. */
  async function expectFreshCopy() {
    const fresh = pipelineFiles(database, { source: { ...login, ...settings.source } }, false);
    await fresh.catchUp();
    expect(files.tables()).toEqual(fresh.tables());
    for (const table of fresh.tables()) {
      const types = async (of: typeof fresh) =>
        (await of.columns(table)).map((it) => it.replace(' NOT NULL', ''));
      expect(await types(files), table).toEqual(await types(fresh));
      expect(await files.rows(table), table).toEqual(await fresh.rows(table));
    }
  }
  return { ...files, database, sql, expectMirror, expectRows, expectFreshCopy };
}

/** A pipeline that replays binlog files, which are copied into its archive. */
export function newArchivePipeline(database: string, binlogs: string[], source: Settings['source'] = {}) {
  const files = pipelineFiles(database, { source: { 'binlog-archive': 'archive', ...source } });
  const archive = path.join(files.folder, 'archive');
  const add = (file: string) => fs.copyFileSync(file, path.join(archive, path.basename(file)));
  fs.mkdirSync(archive);
  binlogs.forEach(add);
  return { ...files, archive, add };
}

function pipelineFiles(database: string, settings: Settings, isChecked = true) {
  const folder = tempFolder();
  const file = path.join(folder, 'pipeline.yaml');
  const warehouse = path.join(folder, 'warehouse');
  /** A table of another database is given as `database/table`. */
  const tableDir = (table: string) =>
    path.join(warehouse, table.includes('/') ? table.replace('/', '.db/') : `${database}.db/${table}`);
  if (isChecked) onTestFinished(() => checkAllTables(warehouse));

  /** Rewrites the file with these settings on top of the first ones. */
  const configure = (more: Settings = {}) =>
    fs.writeFileSync(
      file,
      stringify({
        source: { type: 'mysql', tables: `${database}.\\.*`, ...settings.source, ...more.source },
        sink: {
          type: 'paimon',
          'catalog.properties.warehouse': 'warehouse',
          'table.properties.changelog-producer': 'input',
          ...settings.sink,
          ...more.sink,
        },
        route: more.route ?? settings.route,
        transform: more.transform ?? settings.transform,
        pipeline: { name: 'copy', ...settings.pipeline, ...more.pipeline },
      }),
    );
  configure();

  let threads = (): string[] => [];
  const start = (flags = ['--checkpoint-interval', '50ms'], options: CliOptions = {}) =>
    startCli(['run', file, ...threads(), ...flags], { cwd: folder, ...options });
  const run = (...flags: string[]) => ['run', file, ...threads(), '--until-caught-up', ...flags];
  const finish = async (args: string[], code: number, options?: CliOptions) => {
    const result = await (options ? runCli(args, { cwd: folder, ...options }) : runWarm(args, folder));
    expect(result.code, result.stdout + result.stderr).toBe(code);
    expect(result.stdout + result.stderr).not.toContain(CDC_USER.password);
    expect(result.stderr).not.toMatch(/\n\s+at /);
    return result.stdout + result.stderr;
  };
  return {
    folder,
    file,
    warehouse,
    tableDir,
    configure,
    start,
    /** From now on, each run has another parallelism than the one before. */
    varyParallelism: (stream = 0) => void (threads = changingParallelism(stream)),
    state: path.join(folder, '.tailrace/copy'),
    /** Runs until caught up, and returns the log. */
    catchUp: (options?: CliOptions) => finish(run(), 0, options),
    resync: (...flags: string[]) => finish(run('--resync', ...flags), 0),
    verify: (code: number, ...flags: string[]) => finish(['verify', file, ...flags], code),
    purge: (code: number, ...flags: string[]) => finish(['purge', file, ...flags], code),
    /** Runs, expects a failure at run time, and returns the log. */
    failure: (options?: CliOptions) => finish(run('--retries', '0'), 1, options),
    /** The same for a configuration error. */
    refusal: (options?: CliOptions) => finish(run('--retries', '0'), 2, options),
    /** As before a first run. */
    check: (code: number) => finish(['check', file, '--state', 'unused'], code),
    expectExact: (table: string) => paimonCheck('exact', tableDir(table)),
    /** The tables that the warehouse has. */
    tables: () => tablesIn(path.join(warehouse, `${database}.db`)),
    /** Each column as its name and type, such as `id INT NOT NULL`. */
    columns: (table: string) => tableColumns(tableDir(table)),
    rows: (table: string) => tableRows(tableDir(table)),
    tags: (table: string) => tableTags(tableDir(table)),
    /** Each change as its kind and values, such as `+I 1 a`. */
    changes: async (table: string) =>
      (await tableChangelog(tableDir(table))).map(({ kind, row }) => [kind, ...Object.values(row)].join(' ')),
  };
}

/** A subquery with the numbers from 1 to `count` in its column `n`. */
export function numbers(count: number) {
  const digits =
    '(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)';
  const places = [...String(count - 1)].map((_, place) => place);
  const sum = places.map((place) => `d${place}.d * ${10 ** place}`).join(' + ');
  return `(SELECT 1 + ${sum} AS n FROM ${places.map((place) => `${digits} d${place}`).join()} HAVING n <= ${count}) numbers`;
}

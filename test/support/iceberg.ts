import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import { afterAll, beforeAll, describe, expect, inject } from 'vitest';
import type { IcebergSink } from '../../src/connectors/iceberg/sink.ts';
import { TableReader, tagsOf } from '../../src/connectors/iceberg/table-reader.ts';
import { OpenTable } from '../../src/connectors/iceberg/open-table.ts';
import { compactTable } from '../../src/connectors/iceberg/upkeep/full-compaction.ts';
import { KeyCacheBudget } from '../../src/lake/key-lookup.ts';
import { readPipeline } from '../../src/pipeline/pipeline-file.ts';
import type { ColumnVector } from '../../src/table/column-vector.ts';
import type { Column } from '../../src/table/schema.ts';
import { elementsOf } from '../../src/table/value-text.ts';
import { displayRows } from '../../src/cli/read-formats.ts';
import type { MySqlServer } from './mysql-server.ts';
import { describeWithMySql, newPipeline, type Settings } from './pipeline.ts';
import { expectQueryToRead } from './query.ts';
import { CATALOG_REGION, CATALOG_USER, type Seaweed, startSeaweed } from './seaweed.ts';
import { recordingLog } from './workspace.ts';

export type NewLake = (setUp: string, settings?: Settings) => ReturnType<typeof newLake>;

/** A suite with MySQL that runs once for each catalog. */
export function describeWithIceberg(
  name: string,
  body: (newLake: NewLake, catalog: string) => void,
  catalogs = ['hadoop', 'rest'],
) {
  describe.skipIf(!inject('iceberg'))(name, () => {
    afterAll(stopPyiceberg);
    describeWithMySql('from MySQL', (server) => {
      describe.each(catalogs)('in a %s catalog', (catalog) => {
        let seaweed: Seaweed | undefined;
        beforeAll(
          async () =>
            void (seaweed = catalog === 'rest' ? await startSeaweed(inject('iceberg')!.weed) : undefined),
        );
        afterAll(() => seaweed?.remove());
        body((setUp, settings) => newLake(server(), seaweed, setUp, settings), catalog);
      });
    });
  });
}

/** One process serves all of a suite's requests, since it takes seconds to start. */
const pyiceberg = {
  child: undefined as ChildProcessWithoutNullStreams | undefined,
  replies: undefined as AsyncIterator<string> | undefined,
  log: '',
  async ask(request: object) {
    if (!this.child) {
      const env = {
        AWS_EC2_METADATA_DISABLED: 'true',
        AWS_CONFIG_FILE: os.devNull,
        PYICEBERG_MAX_WORKERS: '2',
      };
      this.child = spawn(inject('iceberg')!.python, [path.join(import.meta.dirname, 'pyiceberg-peer.py')], {
        env,
      });
      this.child.stderr.on('data', (text) => (this.log += text));
      this.replies = readline.createInterface(this.child.stdout)[Symbol.asyncIterator]();
    }
    this.child.stdin.write(`${JSON.stringify(request)}\n`);
    const { value } = await this.replies!.next();
    const { result, error } = value ? JSON.parse(value) : { result: undefined, error: this.log };
    if (error) throw new Error(`pyiceberg: ${error}`);
    return result;
  },
  stop() {
    this.child?.kill();
    this.child = undefined;
  },
};

export const stopPyiceberg = () => pyiceberg.stop();

/** A value as it is stored: bytes in hex, decimals unscaled, and times as counts. */
function storedText(vector: ColumnVector, row: number) {
  const [value, { name }] = [vector.get(row), vector.type];
  if (value === null || name === 'FLOAT' || name === 'DOUBLE') return value;
  if (name === 'ARRAY<STRING>') return elementsOf(value as Buffer);
  return Buffer.isBuffer(value)
    ? value.toString('hex')
    : String(name === 'TIME' ? 1000 * Number(value) : value);
}

/** ClickHouse's expression for the same. */
function storedSql({ name, type }: Column) {
  const column = `\`${name.replace(/[`\\]/g, '\\$&')}\``;
  if (type.name === 'ARRAY<STRING>') return column;
  if (type.name === 'FLOAT' || type.name === 'DOUBLE') return `toFloat64(${column})`;
  if (type.name === 'STRING' || type.name === 'BYTES') return `lower(hex(${column}))`;
  if (type.name === 'DECIMAL')
    return `toString(toInt256(replace(toDecimalString(${column}, ${type.scale}), '.', '')))`;
  return `toString(${type.name.startsWith('TIMESTAMP') ? 'toUnixTimestamp64Micro' : 'toInt64'}(${column}))`;
}

/** ClickHouse has no NULL for an array, and gives a time of day in whole seconds. */
function asInClickHouse(value: unknown, { type }: Column) {
  if (type.name === 'ARRAY<STRING>') return value ?? [];
  return type.name === 'TIME' && value !== null ? String(Math.floor(Number(value) / 1e6)) : value;
}

const sortedLines = (rows: unknown[]) => rows.map((row) => JSON.stringify(row)).sort();

export async function newLake(
  server: MySqlServer,
  seaweed: Seaweed | undefined,
  setUp: string,
  settings: Settings = {},
) {
  const catalog = seaweed?.sink ?? { 'catalog.properties.type': 'hadoop' };
  const sink = {
    type: 'iceberg',
    'table.properties.changelog-producer': undefined,
    ...catalog,
    ...settings.sink,
  };
  const lake = await newPipeline(server, setUp, { ...settings, sink });
  const { database } = lake;
  const openSink = async () => (await readPipeline(lake.file)).sink as IcebergSink;
  const tableDir = (table: string) => path.join(lake.warehouse, database, table);

  async function open(table: string, tag?: string) {
    const name = { database, table };
    const stored = (await openSink()).catalog.table(name);
    const { metadata } = (await stored.load())!;
    const chosen = tagsOf(metadata).find((it) => it.name === tag)?.snapshot;
    return new TableReader(name, stored.store, metadata, chosen);
  }

  async function compact(table: string) {
    const name = { database, table };
    const stored = new OpenTable(name, (await openSink()).catalog.table(name), new KeyCacheBudget());
    return compactTable(stored, new AbortController().signal, recordingLog());
  }

  function askPyiceberg(verb: string, table: string, options = {}) {
    const rest = seaweed && {
      type: 'rest',
      uri: seaweed.uri,
      warehouse: seaweed.sink['catalog.properties.warehouse'],
      prefix: seaweed.sink['catalog.properties.prefix'],
      'rest.sigv4-enabled': 'true',
      'rest.signing-name': 's3',
      'rest.signing-region': CATALOG_REGION,
      'client.region': CATALOG_REGION,
      'client.access-key-id': CATALOG_USER.accessKey,
      'client.secret-access-key': CATALOG_USER.secretKey,
      's3.endpoint': seaweed.endpoint,
    };
    const place = rest ? { catalog: rest, name: [database, table] } : { folder: tableDir(table) };
    return pyiceberg.ask({ verb, table: place, options });
  }

  function clickHouseRows({ metadata, target }: TableReader) {
    const { query } = createRequire(import.meta.url)(inject('iceberg')!.chdb);
    const from = seaweed
      ? `icebergS3('${metadata.location.replace('s3:/', seaweed.endpoint)}', '${CATALOG_USER.accessKey}', '${CATALOG_USER.secretKey}')`
      : `icebergLocal('${metadata.location}')`;
    const columns = target.columns.map((column, index) => `${storedSql(column)} AS "#${index}"`);
    // ClickHouse reads only the local tables that lie in its working directory.
    const cwd = process.cwd();
    process.chdir(os.tmpdir());
    try {
      const text: string = query(
        `SELECT ${columns} FROM ${from} SETTINGS use_iceberg_metadata_files_cache = 0`,
        'JSONCompactEachRow',
      );
      return text
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    } finally {
      process.chdir(cwd);
    }
  }

  /** pyiceberg and ClickHouse each read what Tailrace reads. */
  async function expectSameReads(table: string, tag?: string) {
    const reader = await open(table, tag);
    const ours: unknown[][] = [];
    for await (const { columns, length } of reader.rows())
      for (let row = 0; row < length; row++) ours.push(columns.map((column) => storedText(column, row)));
    const { columns, rows } = await askPyiceberg('rows', table, { tag });
    expect(columns, `${table} in pyiceberg`).toEqual(reader.target.columns.map(({ name }) => name));
    expect(sortedLines(rows), `${table} in pyiceberg`).toEqual(sortedLines(ours));
    if (tag) return;
    const inClickHouse = ours.map((row) =>
      row.map((value, index) => asInClickHouse(value, reader.target.columns[index])),
    );
    let read;
    try {
      read = clickHouseRows(reader);
    } catch (error) {
      // ClickHouse from 25.11 to 26.8 refuses some files that have a dropped column. The manual gives this remedy.
      if (!/not in datalake metadata/.test(String(error))) throw error;
      await compact(table);
      // The rows that a failed query has put out come with the next one.
      clickHouseRows(await open(table));
      read = clickHouseRows(await open(table));
    }
    expect(sortedLines(read), `${table} in ClickHouse`).toEqual(sortedLines(inClickHouse));
  }

  const tables = async () =>
    (await (await openSink()).listTables((name) => name.database === database))
      .map(({ table }) => table)
      .sort();

  async function rows(table: string, tag?: string) {
    const reader = await open(table, tag);
    const all: Record<string, unknown>[] = [];
    for await (const batch of reader.rows())
      for (const row of displayRows(batch))
        all.push(Object.fromEntries(reader.target.columns.map(({ name }, index) => [name, row[index]])));
    return all;
  }

  return {
    ...lake,
    ...{ seaweed, tableDir, openSink, tables, rows, open, compact, askPyiceberg, expectSameReads },
    metadata: async (table: string) => (await open(table)).metadata,
    tags: async (table: string) => tagsOf((await open(table)).metadata),
    /** Every table equals MySQL, for all four readers. */
    async expectMirror() {
      await lake.verify(0);
      for (const table of await tables()) {
        await expectSameReads(table);
        await expectQueryToRead(lake.file, { database, table }, await rows(table));
      }
    },
  };
}

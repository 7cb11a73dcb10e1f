import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { query, queryToParquet, streamQuery } from '../../src/query.ts';
import { batchOf, editJson, folderOf, item, ITEMS, openSink, tableOf } from '../connectors/paimon/harness.ts';
import { runCli, startCli } from '../support/cli.ts';
import { runWarm } from '../support/warm-cli.ts';
import { tempFolder } from '../support/workspace.ts';

const MONEY = tableOf('money', [
  ['id', { name: 'BIGINT' }],
  ['amount', { name: 'DECIMAL', precision: 30, scale: 2 }],
  ['note', { name: 'STRING' }],
]);

async function newWarehouse() {
  const warehouse = tempFolder();
  const rows = batchOf(MONEY, [
    ['+I', 2n ** 63n - 1n, 10n ** 25n + 10n, '=1+1'],
    ['+I', 2n, -1n, null],
  ]);
  await (await openSink(warehouse)).checkpoint(rows, item(1));
  return warehouse;
}

const SUMS = 'SELECT sum(id) AS ids, sum(amount) AS amount FROM shop.money;';
const EXACT = [{ ids: 2n ** 63n + 1n, amount: '100000000000000000000000.09' }];

test('it prints as tailrace read does, and says how fresh that is', async () => {
  const warehouse = await newWarehouse();
  for (const flags of [
    [],
    ['--format', 'jsonl'],
    ['--format', 'csv'],
    ['--format', 'csv', '--no-formula-guard'],
  ]) {
    const read = await runWarm(['read', folderOf(warehouse, MONEY), ...flags], warehouse);
    const { stdout, stderr } = await runWarm(
      ['query', warehouse, 'FROM shop.money ORDER BY id', ...flags],
      warehouse,
    );
    expect(stdout).toBe(read.stdout);
    expect(stdout.includes("'=1+1")).toBe(flags.at(-1) === 'csv');
    expect(stderr).toMatch(/^As of checkpoint 1, published at 20\S+Z\.\n$/);
  }
});

test('sums of decimals and of 64-bit integers are exact, also in Parquet', async () => {
  const warehouse = await newWarehouse();
  const file = path.join(tempFolder(), "it's.parquet");
  expect(await query(warehouse, SUMS)).toEqual(EXACT);
  expect(await queryToParquet(warehouse, SUMS, file)).toBe(1);
  expect(
    await query(warehouse, 'SELECT ids::HUGEINT AS ids, amount FROM read_parquet($1)', { params: [file] }),
  ).toEqual(EXACT);
  expect((await runWarm(['query', warehouse, 'FROM money', '--output', file], warehouse)).stderr).toContain(
    'Wrote 2 rows',
  );
});

test('a result that is larger than the memory limit spills to disk', async () => {
  const sql =
    "SELECT count(DISTINCT md5(range::TEXT)) AS n, current_setting('memory_limit') AS memory FROM items, range(1500000)";
  expect(await query(await newWarehouse(), sql, { memoryLimit: '64mb' })).toEqual([
    { n: 1_500_000n, memory: '64.0 MiB' },
  ]);
});

test('parameters stay values, and nested results keep their numbers', async () => {
  const warehouse = await newWarehouse();
  const params = ["'; DROP VIEW items; --", 2 ** 40, 1.5, new Date(0), Buffer.of(1), null];
  expect(await query(warehouse, 'SELECT $1 a, $2 b, $3 c, $4 d, $5 e, $6 f FROM items', { params })).toEqual([
    { a: params[0], b: 2n ** 40n, c: 1.5, d: '1970-01-01T00:00:00Z', e: Buffer.of(1), f: null },
  ]);
  const { stdout } = await runWarm(
    ['query', warehouse, "SELECT list({'id': id} ORDER BY id) AS ids FROM money", '--format', 'jsonl'],
    warehouse,
  );
  expect(stdout).toBe('{"ids":[{"id":2},{"id":9223372036854775807}]}\n');
});

test('it lists and describes tables, and runs statements that have no single plan', async () => {
  const warehouse = await newWarehouse();
  expect((await query(warehouse, 'SHOW ALL TABLES')).map(({ name }) => name)).toEqual(['items', 'money']);
  expect((await query(warehouse, 'DESCRIBE shop.money')).map((it) => it.column_type)).toEqual([
    'BIGINT',
    'DECIMAL(30,2)',
    'VARCHAR',
  ]);
  expect(await query(warehouse, 'PIVOT items ON name USING sum(id)')).toEqual([{ 'item 1': 1n }]);
  expect(await query(warehouse, "SET memory_limit = '1GB'; SELECT id FROM items")).toEqual([{ id: 1 }]);
});

test.each([
  ['SELEC 1', /The SQL is refused: syntax error at or near/],
  ['FROM shop.mony', /Did you mean .*money/],
  ['SELECT amont FROM money', /"amont" not found.*amount/s],
  ['DELETE FROM money', /The SQL is refused: a query cannot change a table/],
  ['SELECT note::INT FROM money', /The query failed: Could not convert string '=1\+1'/],
  ['  ', /The SQL is empty/],
])('%j is refused with its cause', async (sql, message) => {
  await expect(query(await newWarehouse(), sql)).rejects.toThrow(message);
});

test('an error after the first rows ends the result with that error', async () => {
  const sql = "SELECT CASE WHEN range < 3000000 THEN range ELSE error('too far') END FROM range(4000000)";
  await expect(query(await newWarehouse(), sql)).rejects.toThrow(/too far/);
});

test('a table that cannot be read fails only the queries that read it', async () => {
  const warehouse = await newWarehouse();
  editJson(path.join(folderOf(warehouse, ITEMS), 'schema/schema-0'), {
    options: { 'merge-engine': 'aggregation' },
  });
  expect(await query(warehouse, 'SELECT count(*) AS items FROM money')).toEqual([{ items: 2n }]);
  await expect(query(warehouse, 'FROM shop.items')).rejects.toThrow(
    /merge-engine = aggregation is not supported/,
  );
  expect(await runCli(['query', folderOf(warehouse), 'SELECT 1'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('the folder of a warehouse'),
  });
});

test('a question about the tables opens none of their data files', async () => {
  const warehouse = await newWarehouse();
  const files = fs
    .readdirSync(warehouse, { recursive: true, encoding: 'utf8' })
    .filter((it) => it.endsWith('.parquet'));
  for (const file of files) fs.rmSync(path.join(warehouse, file));
  await expect(query(warehouse, 'FROM money')).rejects.toThrow(/missing/);
  expect(await query(warehouse, 'SELECT name FROM (SHOW ALL TABLES)')).toEqual([
    { name: 'items' },
    { name: 'money' },
  ]);
});

test('Ctrl-C and a reader that stops early leave no temporary file', async () => {
  const [warehouse, TMPDIR] = [await newWarehouse(), tempFolder()];
  const run = startCli(['query', warehouse, 'SELECT sum(hash(range)) FROM items, range(1e15::BIGINT)'], {
    env: { TMPDIR },
  });
  await run.logged(/As of/);
  expect((await run.kill('SIGINT')).code).toBe(130);
  expect(fs.readdirSync(TMPDIR)).toEqual([]);
  for await (const first of streamQuery(warehouse, 'FROM range(1e15::BIGINT)')) {
    expect(first).toEqual({ range: 0n });
    break;
  }
});

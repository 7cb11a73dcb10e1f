const fs = require('node:fs');
const { Readable } = require('node:stream');
const { defineJob, files, fromIterable, runJob, state, TailraceError, toArray } = require('tailrace');
const { kafka } = require('tailrace/kafka');
const { mysql } = require('tailrace/mysql');
const { paimon } = require('tailrace/paimon');
const { testJob } = require('tailrace/testing');
const visits = require('./visits.js');

jest.setTimeout(200_000);
const log = { info() {}, warn() {} };
const newFolder = () => fs.mkdtempSync(`${__dirname}/work-`);

async function copy(source, sink, options) {
  const job = defineJob('copy', (job) => job.from('in', source).to('out', sink));
  await runJob(job, { log, state: newFolder(), untilCaughtUp: true, retries: 0, ...options });
}

async function recordsOf(source) {
  const records = [];
  await copy(source, toArray(records));
  return records;
}

afterEach(() => jest.useRealTimers());

test.each(['real', 'fake'])('testJob keeps state across a crash, with %s timers', async (timers) => {
  if (timers === 'fake') jest.useFakeTimers();
  const t = await testJob(visits);
  await t.feed('in', [{ id: 1, user: 'ada' }]);
  await t.checkpoint();
  await t.feed('in', [{ id: 2, user: 'ada' }]);
  await t.crash();
  expect(t.output('out')).toStrictEqual([1, 2].map((count) => ({ count, isAtHome: true })));
});

test('state takes the values that Node makes', async () => {
  const step = {
    state: { last: state.value() },
    onRecord: (it, ctx) => [ctx.state.last.get(), ctx.state.last.set(it)].slice(0, 1),
  };
  const t = await testJob(
    defineJob('last', (job) =>
      job
        .from('in', fromIterable([]))
        .keyBy(() => 1)
        .process('last', step)
        .filter(Boolean)
        .to('out', toArray([])),
    ),
  );
  const value = { list: [new Date(1)], map: new Map([[1, new Set([2n])]]), bytes: new Uint8Array(1) };
  await t.feed('in', [structuredClone(value)]);
  await t.checkpoint();
  await t.crash();
  await t.feed('in', [{}]);
  expect(t.output('out')).toStrictEqual([value]);
});

test.each([
  ['heap', 1],
  ['disk', 1],
  ['heap', 2],
])(
  'runJob resumes from its checkpoint, with state on the %s and %i threads',
  async (stateBackend, parallelism) => {
    const [input, output] = ['in', 'out'].map((name) => `${__dirname}/${name}`);
    for (const folder of [input, output]) fs.rmSync(folder, { recursive: true, force: true });
    fs.mkdirSync(input);
    const options = { log, state: newFolder(), stateBackend, parallelism, module: `${__dirname}/visits.js` };
    for (const id of [1, 2]) {
      for (const file of ['a', 'b'])
        fs.writeFileSync(
          `${input}/${id}${file}.jsonl`,
          [...'uvwxyz'].map((user) => `{"id":${id},"user":"${file}${user}"}\n`).join(''),
        );
      await runJob(visits, options);
    }
    const written = await recordsOf(files.read(`${output}/*.jsonl`));
    expect(written.sort((a, b) => a.count - b.count)).toStrictEqual(
      [1, 2].flatMap((count) => Array(12).fill({ count, isAtHome: true })),
    );
  },
);

const ROWS = [1, 2].map((id) => ({ id, name: `é${id}` }));

test('files are written and read in each format', async () => {
  const folder = newFolder();
  await copy(fromIterable(ROWS), files.write(`${folder}/csv`, { format: 'csv', gzip: true }));
  expect(await recordsOf(files.read(`${folder}/csv/*.csv.gz`))).toStrictEqual(ROWS);
  const latin1 = Readable.from([Buffer.from('{"name":"é"}\n', 'latin1')]);
  expect(await recordsOf(files.read(latin1, { format: 'jsonl', encoding: 'windows-1252' }))).toStrictEqual([
    { name: 'é' },
  ]);
  const dated = ROWS.map((row) => ({ ...row, at: new Date(0), bytes: Buffer.from('b') }));
  await copy(fromIterable(dated), files.write(`${folder}/parquet`, { format: 'parquet' }));
  expect(fs.readdirSync(`${folder}/parquet`)).toContainEqual(expect.stringMatching(/\.parquet$/));
});

test.each([1, 2])('a Paimon table is written on %i threads, and read', async (parallelism) => {
  const table = `${newFolder()}/table`;
  const columns = { id: 'INT NOT NULL', name: 'STRING' };
  const options = { parallelism, module: `${table}.js` };
  const code = `const { defineJob, fromIterable } = require('tailrace'); const { paimon } = require('tailrace/paimon');
    module.exports = defineJob('write', (job) => job.from('in', fromIterable(${JSON.stringify(ROWS)}))
      .to('out', paimon.write(${JSON.stringify(table)}, ${JSON.stringify({ columns, primaryKey: ['id'] })})));`;
  fs.writeFileSync(options.module, code);
  await runJob(require(options.module), { log, state: newFolder(), ...options });
  const rows = (await recordsOf(paimon.read(table))).map(({ after }) => after);
  expect(rows.sort((a, b) => a.id - b.id)).toStrictEqual(ROWS);
});

test("Node's errors and the job's keep their kinds", async () => {
  const failure = await copy(fromIterable(ROWS), files.write(`${__filename}/out`)).catch((error) => error);
  expect(failure).toBeInstanceOf(TailraceError);
  expect(failure).toMatchObject({
    kind: 'config',
    message: expect.stringContaining('where a folder is needed'),
  });
});

test('the clients of MySQL, Kafka and S3 load, and reach their server', async () => {
  let connections = 0;
  const server = require('node:net').createServer((socket) => (connections++, socket.destroy()));
  await new Promise((done) => server.listen(0, '127.0.0.1', done));
  const { port } = server.address();
  const s3 = {
    endpoint: `http://127.0.0.1:${port}`,
    accessKey: 'a',
    secretKey: 's',
    region: 'us-east-1',
    retries: 0,
  };
  try {
    for (const source of [
      mysql.changes({ hostname: '127.0.0.1', port, username: 'u', password: 'p', tables: ['shop.orders'] }),
      kafka.read({ brokers: [`127.0.0.1:${port}`], topics: ['t'] }),
      files.read('s3://bucket/*.jsonl', { s3 }),
    ]) {
      connections = 0;
      const failure = await recordsOf(source).catch((error) => error);
      expect([failure, connections > 0]).toEqual([expect.any(TailraceError), true]);
    }
  } finally {
    server.close();
  }
});

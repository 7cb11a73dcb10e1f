import fs from 'node:fs';
import path from 'node:path';
import Ajv from 'ajv';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { pipelineSchema } from '../../scripts/pipeline-schema.ts';
import { parsePipeline } from '../../src/pipeline/pipeline-file.ts';
import { runCli } from '../support/cli.ts';
import { ROOT } from '../support/workspace.ts';

const schema = JSON.parse(fs.readFileSync(path.join(ROOT, 'pipeline.schema.json'), 'utf8'));
const isValid = new Ajv({ allowUnionTypes: true, allowMatchingProperties: true }).compile(schema);

const LEAST = {
  source: { type: 'mysql', hostname: 'db', username: 'cdc', password: 's3cret', tables: 'shop.\\.*' },
  sink: { type: 'paimon', 'catalog.properties.warehouse': 'lake' },
  pipeline: {},
};
const fileWith = (block: string, keys: object) => ({ ...LEAST, [block]: { ...LEAST[block], ...keys } });
const read = (file: object) => parsePipeline({ path: 'shop.yaml', text: stringify(file) });

test.each([
  ['source', 'scan.snapshot.fetch.size', 1024],
  ['source', 'scan.incremental.snapshot.chunk.key-column', 'shop.t:id'],
  ['source', 'chunk-key.even-distribution.factor.lower-bound', 0.05],
  ['source', 'chunk-key.even-distribution.factor.upper-bound', 1000],
  ['source', 'chunk-meta.group.size', 1000],
  ['source', 'scan.incremental.snapshot.unbounded-chunk-first.enabled', true],
  ['source', 'scan.incremental.snapshot.backfill.skip', true],
  ['source', 'scan.incremental.close-idle-reader.enabled', true],
  ['source', 'scan.newly-added-table.enabled', false],
  ['source', 'scan.binlog.newly-added-table.enabled', false],
  ['source', 'connection.pool.size', 20],
  ['source', 'heartbeat.interval', '0s'],
  ['source', 'jdbc.properties.zeroDateTimeBehavior', 's3cret'],
  ['source', 'debezium.snapshot.locking.mode', 'none'],
  ['sink', 'catalog.properties.cache-enabled', false],
  ['pipeline', 'schema-operator.rpc-timeout', '3 min'],
  ['pipeline', 'operator.uid.prefix', 'p'],
  ['pipeline', 'schema.operator.uid', 'u'],
  ['pipeline', 'sink.partitioning.strategy', 'SINK_DEFINED'],
])('%s.%s is accepted with a notice', (block, key, value) => {
  const file = fileWith(block, { [key]: value });
  const { notices } = read(file);
  expect(notices).toEqual([expect.stringMatching(`^shop.yaml:\\d+: ${block}.${key} has no effect. \\w`)]);
  expect(notices[0]).not.toContain('s3cret');
  expect(isValid(file)).toBe(true);
});

test.each([
  ['source', 'debezium.column.exclude.list', 's3cret', /projection of a transform/],
  ['source', 'debezium.skipped.operations', 'd', /filter or projection/],
  ['source', 'jdbc.properties.trustCertificateKeyStorePassword', 's3cret', /ssl-ca/],
  ['source', 'metadata.list', 'row_kind', /Give op_ts/],
  ['sink', 'catalog.properties.uri', 'thrift://s3cret', /Hive metastore. Use the filesystem metastore/],
  ['sink', 'catalog.properties.fs.oss.accessKeySecret', 's3cret', /local folder, or on S3/],
  ['sink', 'catalog.properties.table-default.bucket', 4, /table.properties/],
  ['pipeline', 'model', [{ name: 'CHAT', options: { key: 's3cret' } }], /no AI functions.*mapAsync/],
  ['pipeline', 'user-defined-function', [{ name: 'f', classpath: 'a.F' }], /classpath .* Java .* TypeScript/],
  [
    'pipeline',
    'user-defined-function',
    [{ name: 'f', 'python-code': 's3cret' }],
    /python-code .* Python .* TypeScript/,
  ],
])('%s.%s is refused by name, with the alternative', (block, key, value, remedy) => {
  const refusal = () => read(fileWith(block, { [key]: value }));
  expect(refusal).toThrow(new RegExp(`^shop.yaml:\\d+: ${block}.${key}.* not supported(?!.*s3cret)`));
  expect(refusal).toThrow(remedy);
});

test('keys that have another name here', () => {
  const { source, sink, policy, isBounded, notices } = read({
    source: {
      ...LEAST.source,
      'schema-change.enabled': false,
      'scan.parse.online.schema.changes.enabled': true,
      'scan.newly-added-table.enabled': true,
    },
    sink: { ...LEAST.sink, 'commit.user': 'admin' },
    pipeline: { 'execution.runtime-mode': 'BATCH', 'schema.change.behavior': 'evolve' },
  });
  const tables = ['t', '_t_gho', '_t_new', 't_new'].filter((table) =>
    source.selects({ database: 'shop', table }),
  );
  expect([tables, policy.behavior, sink.options.commitUserPrefix, isBounded, notices.length]).toEqual([
    ['t', 't_new'],
    'ignore',
    'admin',
    true,
    1,
  ]);
});

test('pipeline.schema.json is what the option schemas give', () => {
  expect(schema, 'Run: npm run schema').toEqual(JSON.parse(JSON.stringify(pipelineSchema())));
});

test('the JSON Schema accepts what is read, and no key that is unknown', () => {
  const file = {
    ...fileWith('pipeline', { 'user-defined-function': [{ name: 'f', module: 'f.ts' }] }),
    route: [{ 'source-table': 'a.b', 'sink-table': 'c.d' }],
    transform: [{ 'source-table': 'a.b' }],
  };
  read(file);
  expect(isValid(file)).toBe(true);
  expect(
    [{ port: '${PORT}' }, { port: '3306' }, { port: 'x' }, { prot: 3306 }].map((keys) =>
      isValid(fileWith('source', keys)),
    ),
  ).toEqual([true, true, false, false]);
});

test.each([
  [['--jar', 'mysql.jar'], /--jar is not supported. No driver is needed/],
  [['-D', 'execution.checkpointing.interval=3s'], /-D is not supported. Use --checkpoint-interval/],
  [['-cm', 'claim'], /--claim-mode is not supported/],
])("flink-cdc.sh's %j is refused by name", async (flags, message) => {
  expect(await runCli(['run', 'shop.yaml', ...flags])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(message),
  });
});

import fs from 'node:fs';
import path from 'node:path';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { defineJob } from '../../../src/index.ts';
import { unusedS3Options } from '../../../src/replication/run/check.ts';
import { readPipeline } from '../../../src/pipeline/pipeline-file.ts';
import { openStore } from '../../../src/storage/open-store.ts';
import { failureOf, listSource, memorySink, run } from '../../support/engine.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';

// No store in this file is used, so none makes a request.

async function read(yaml: string) {
  const file = path.join(tempFolder(), 'p.yaml');
  fs.writeFileSync(file, yaml);
  return (await readPipeline(file)).sink;
}

const sinkWith = (lines: string[], warehouse = 's3a://lake/a//b/') =>
  read(`source: { type: mysql, hostname: 127.0.0.1, username: cdc, password: x, tables: a.b }
sink:
  type: paimon
${[`warehouse: ${warehouse}`, ...lines].map((line) => `  catalog.properties.${line}`).join('\n')}`);

test('addresses', () => {
  expect(openStore('s3://bucket').locate()).toBe('s3://bucket');
  expect(openStore('S3A://bucket/a%20b//c/').locate('d')).toBe('s3://bucket/a%20b/c/d');
  expect(openStore('file:///a%20b').locate()).toBe('/a b');
  expect(openStore('lake').locate()).toBe(path.resolve('lake'));
});

test.each([
  ['', /is empty/],
  ['gs://user:s3cret@bucket', /gs:\/\/ is not supported/],
  ['file://host/a', /file:\/\/\/folder/],
  ['s3://', /must be s3:\/\/bucket\/folder/],
  ['s3:/bucket', /must be s3:/],
  ['s3://bucket/../other', /must be s3:/],
  ['s3://key:s3cret@bucket/a', /must be s3:/],
])('the address "%s" is refused', async (location, message) => {
  const error = await failureOf(() => openStore(location));
  expect(error.message).toMatch(message);
  expect(inspect(error)).not.toContain('s3cret');
});

test("a pipeline takes Paimon's names and their aliases", async () => {
  expect((await sinkWith([])).options).toMatchObject({ warehouse: 's3://lake/a/b', s3: undefined });
  const { s3 } = await sinkWith([
    's3.endpoint: 127.0.0.1:9000',
    's3.connection.ssl.enabled: false',
    's3a.endpoint.region: eu-west-1',
    'fs.s3a.access.key: 007',
    's3.secret-key: s3cret',
    's3.session.token: token',
    's3.path-style-access: TRUE',
    's3.retry.limit: 3',
    's3.connection.timeout: 2000',
    'fs.s3a.connection.maximum: 9',
    's3.multipart.size: 16M',
  ]);
  expect(s3).toEqual({
    endpoint: 'http://127.0.0.1:9000',
    region: 'eu-west-1',
    accessKey: '007',
    secretKey: 's3cret',
    sessionToken: 'token',
    pathStyle: true,
    retries: 3,
    timeout: '2000',
    maxConnections: 9,
    partBytes: 16 * 2 ** 20,
  });
});

test.each([
  [['s3.signer-type: x'], /p.yaml:5: .*s3.signer-type is not supported. .*endpoint, region, access-key/],
  [['s3.secret-key: s3cret'], /s3.access-key is missing/],
  [['s3.access-key: a', 's3.secret-key: "s3cret\\n"'], /s3.secret-key must be one line/],
  [['s3.secret-key: s3cret', 's3a.secret.key: s3cret'], /are the same option/],
  [['s3.endpoint: http://key:s3cret@127.0.0.1'], /s3.endpoint is not an endpoint/],
  [
    ['s3.endpoint: https://127.0.0.1', 's3.connection.ssl.enabled: false'],
    /ssl.enabled is for an s3.endpoint without/,
  ],
  [['s3.region: eu west'], /not the name of a region/],
  [['s3.multipart.size: 1M'], /s3.multipart.size.* from 5242880/],
  [['s3.connection.timeout: soon'], /s3.connection.timeout is "soon"/],
])('%j is refused', async (lines, message) => {
  const error = await failureOf(sinkWith(lines));
  expect(error.message).toMatch(message);
  expect(inspect(error)).not.toContain('s3cret');
});

test('options that would do nothing are noticed or refused', async () => {
  const sink = await sinkWith(['s3.region: eu-west-1'], 'lake');
  expect(unusedS3Options(sink, openStore('state'))).toMatchObject([{ severity: 'warning' }]);
  expect(unusedS3Options(sink, openStore('s3://bucket/state'))).toEqual([]);
  const job = defineJob('j', (job) => job.from('in', listSource([1])).to('out', memorySink()));
  await expect(run(job, { s3: {} })).rejects.toThrow('its state is not on S3');
  expect(() => openStore('s3://bucket', { secretAccessKey: 'x' } as never)).toThrow(
    'has no option secretAccessKey',
  );
});

test('the sink of docs/lake/s3.md is read', async () => {
  const [, sink] = /```yaml\n([^]*?)```/.exec(fs.readFileSync(path.join(ROOT, 'docs/lake/s3.md'), 'utf8'))!;
  const source = 'source: { type: mysql, hostname: 127.0.0.1, username: cdc, password: x, tables: a.b }\n';
  expect((await read(source + sink.replace(/\$\{\w+\}/g, 'key'))).s3).toMatchObject({ secretKey: 'key' });
});

import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { signerFor } from '../../../src/connectors/iceberg/catalog/sigv4.ts';
import { describeWithIceberg, type NewLake } from '../../support/iceberg.ts';
import { CATALOG_REGION, CATALOG_USER } from '../../support/seaweed.ts';

const SECRET = 'oauth-secret:never/logged';
const TABLE = 'CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)';

/** A lake whose catalog asks for OAuth2 tokens and vends the credentials of its store. A mock does both, before a real catalog. */
async function behindGateway(newLake: NewLake) {
  const lake = await newLake(TABLE);
  const { uri, endpoint, sink } = lake.seaweed!;
  const credentials = { accessKeyId: CATALOG_USER.accessKey, secretAccessKey: CATALOG_USER.secretKey };
  const sign = signerFor({ service: 's3', region: CATALOG_REGION, credentials });
  const config = {
    's3.access-key-id': credentials.accessKeyId,
    's3.secret-access-key': credentials.secretAccessKey,
  };
  const gateway = { tokens: 0, repliesToLose: 0, beforeExpiry: async () => {} };
  const usesLeft: Record<string, number> = {};

  async function answer(
    { method, url, headers }: http.IncomingMessage,
    body: string,
  ): Promise<[number, string] | undefined> {
    if (url === '/v1/oauth/tokens') {
      const form = new URLSearchParams(body);
      if (form.get('client_id') !== 'me' || form.get('client_secret') !== SECRET)
        return [401, `No such client: ${body}`];
      usesLeft[`Bearer granted-token-${++gateway.tokens}`] = 8;
      return [200, JSON.stringify({ access_token: `granted-token-${gateway.tokens}`, expires_in: 3600 })];
    }
    if (!(usesLeft[headers.authorization!]-- > 0)) return [401, 'Expired'];
    if (body.includes('remove-snapshots')) await gateway.beforeExpiry();
    const request = { method: method!, headers: {}, body: body || undefined };
    const response = await fetch(uri + url, { ...request, headers: await sign(uri + url, request) });
    const reply = await response.text();
    if (body.includes('add-snapshot') && gateway.repliesToLose-- > 0) return undefined;
    if (!reply.includes('"metadata"') || headers['x-iceberg-access-delegation'] !== 'vended-credentials')
      return [response.status, reply];
    // It is spliced into the text, since JSON.parse would round the snapshot ids.
    const vended = [
      { prefix: 's3://', config: { ...config, 's3.endpoint': endpoint, 'client.region': CATALOG_REGION } },
    ];
    return [response.status, reply.replace(/}\s*$/, `,"storage-credentials":${JSON.stringify(vended)}}`)];
  }

  const server = http.createServer(async (request, response) => {
    const reply = await answer(request, await text(request));
    if (reply) response.writeHead(reply[0]).end(reply[1]);
    else response.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());

  const unsigned = Object.keys(sink).filter((key) => /\.(rest|s3|client)\./.test(key));
  const logIn = (secret: string, more = {}) =>
    lake.configure({
      sink: {
        ...Object.fromEntries(unsigned.map((key) => [key, undefined])),
        'catalog.properties.uri': `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
        'catalog.properties.credential': `me:${secret}`,
        ...more,
      },
    });
  logIn(SECRET);
  return { lake, gateway, logIn };
}

describeWithIceberg(
  'a REST catalog',
  (newLake) => {
    test('gives tokens and credentials, which reach neither the log nor the state', async () => {
      const { lake, gateway } = await behindGateway(newLake);
      let written = await lake.catchUp();
      await lake.sql('DELETE FROM t WHERE id = 1');
      written += await lake.catchUp();
      expect(gateway.tokens).toBeGreaterThan(2);
      for (const entry of fs.readdirSync(lake.state, { recursive: true, withFileTypes: true }))
        if (entry.isFile()) written += fs.readFileSync(path.join(entry.parentPath, entry.name), 'latin1');
      expect(written).not.toMatch(/never.logged|granted-token/);
      await lake.expectMirror();
    });

    test('that refuses the secret is not quoted with it', async () => {
      const { lake, logIn } = await behindGateway(newLake);
      logIn('wrong secret/of mine');
      const log = await lake.check(1);
      expect(log).toMatch(/got the status 401: No such client.*Check catalog.properties.credential/);
      expect(log).not.toMatch(/wrong|mine/);
    });

    test('has a commit once, although its reply was lost', async () => {
      const { lake, gateway } = await behindGateway(newLake);
      await lake.catchUp();
      await lake.sql('UPDATE t SET n = 5 WHERE id = 1; INSERT INTO t VALUES (3, 3)');
      gateway.repliesToLose = 1;
      await lake.catchUp();
      expect(gateway.repliesToLose).toBeLessThanOrEqual(0);
      expect((await lake.metadata('t')).snapshots).toHaveLength(2);
      await lake.expectMirror();
    });

    test('keeps a tag that another engine makes while its snapshot is being expired', async () => {
      const { lake, gateway, logIn } = await behindGateway(newLake);
      await lake.catchUp();
      const snapshot = (await lake.metadata('t'))['current-snapshot-id'];
      gateway.beforeExpiry = async () => {
        gateway.beforeExpiry = async () => {};
        await lake.askPyiceberg('tag', 't', { name: 'audit', snapshot });
      };
      logIn(SECRET, {
        'table.properties.history.expire.max-snapshot-age-ms': 0,
        'table.properties.history.expire.min-snapshots-to-keep': 1,
      });
      await lake.sql('DELETE FROM t WHERE id = 1');
      expect(await lake.catchUp()).toContain('audit was made while its snapshot expired');
      expect(await lake.rows('t', 'audit')).toHaveLength(2);
      expect(await lake.askPyiceberg('rows', 't', { tag: 'audit' })).toMatchObject({ rows: { length: 2 } });
      await lake.expectMirror();
    });

    test('that refuses a name is told from one that is down', async () => {
      const lake = await newLake('CREATE TABLE `a b` (id INT PRIMARY KEY)');
      expect(await lake.check(1)).toMatch(
        /invalid table name.*Route the table to a name that the catalog takes/,
      );
      lake.configure({
        route: [{ 'source-table': `${lake.database}.a b`, 'sink-table': `${lake.database}.a_b` }],
      });
      await lake.catchUp();
      expect(await lake.tables()).toEqual(['a_b']);
    });
  },
  ['rest'],
);

import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { freePort } from './mysql-server.ts';
import { until } from './workspace.ts';

export const CATALOG_USER = { accessKey: 'tailrace-test', secretKey: 'catalog-secret-never-logged' };
export const CATALOG_REGION = 'us-east-1';
const BUCKET = 'lake';

/** SeaweedFS 4.18 accepts both of two commits that race, and drops one. So this proxy lets one through at a time. */
async function inTurns(target: string) {
  const turn = pLimit(1);
  const proxy = http.createServer(async (request, response) => {
    const { method, headers, url } = request;
    const forward = async (body: Buffer) => {
      const [reply] = await once(http.request(target + url, { method, headers }).end(body), 'response');
      response.writeHead(reply.statusCode, reply.headers).end(await buffer(reply));
    };
    await buffer(request)
      .then((body) => (method === 'POST' ? turn(forward, body) : forward(body)))
      .catch(() => response.destroy());
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  return proxy;
}

/** A real Iceberg REST catalog with its S3 store, on loopback. */
export async function startSeaweed(weed: string) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'seaweed-'));
  const ports: Record<string, number> = {};
  for (const part of ['master', 'volume', 'filer', 's3'])
    for (const name of [`${part}.port`, `${part}.port.grpc`]) ports[name] = await freePort();
  ports['s3.port.iceberg'] = await freePort();
  const identities = [
    { name: 'admin', credentials: [CATALOG_USER], actions: ['Admin', 'Read', 'Write', 'List'] },
  ];
  fs.writeFileSync(path.join(folder, 's3.json'), JSON.stringify({ identities }));
  const settings = {
    ...ports,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    dir: folder,
    s3: true,
    's3.config': 's3.json',
    's3.localSocket': path.join(folder, 's3.sock'),
    'filer.localSocket': path.join(folder, 'filer.sock'),
    'master.telemetry': false,
    'master.peers': 'none',
    'master.volumeSizeLimitMB': 256,
    'volume.max': 64,
    'volume.minFreeSpace': '100MiB',
  };
  const where = { cwd: folder, env: { HOME: folder } };
  const child = spawn(
    weed,
    ['server', ...Object.entries(settings).map(([name, value]) => `-${name}=${value}`)],
    where,
  );
  let log = '';
  for (const output of [child.stdout, child.stderr]) output.on('data', (text) => (log += text));
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);

  const [direct, endpoint] = ['s3.port.iceberg', 's3.port'].map((name) => `http://127.0.0.1:${ports[name]}`);
  await until('SeaweedFS has started', () => {
    if (child.exitCode !== null) throw new Error(`SeaweedFS did not start:\n${log}`);
    return fetch(`${direct}/v1/config`).then(Boolean, () => false);
  });
  const master = `-master=127.0.0.1:${ports['master.port']}.${ports['master.port.grpc']}`;
  const input = `s3tables.bucket -create -name ${BUCKET} -account admin\n`;
  const { stdout, stderr } = spawnSync(weed, ['shell', master], { ...where, input, encoding: 'utf8' });
  if (!stdout.includes('ARN')) throw new Error(`SeaweedFS made no table bucket:\n${stdout}${stderr}`);

  const proxy = await inTurns(direct);
  const uri = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  return {
    uri,
    endpoint,
    /** The keys of a pipeline's sink. */
    sink: {
      'catalog.properties.type': 'rest',
      'catalog.properties.uri': uri,
      'catalog.properties.warehouse': `s3://${BUCKET}`,
      'catalog.properties.prefix': BUCKET,
      'catalog.properties.rest.sigv4-enabled': true,
      'catalog.properties.rest.signing-name': 's3',
      'catalog.properties.rest.access-key-id': CATALOG_USER.accessKey,
      'catalog.properties.rest.secret-access-key': CATALOG_USER.secretKey,
      'catalog.properties.client.region': CATALOG_REGION,
      'catalog.properties.s3.endpoint': endpoint,
      'catalog.properties.s3.access-key-id': CATALOG_USER.accessKey,
      'catalog.properties.s3.secret-access-key': CATALOG_USER.secretKey,
    },
    async remove() {
      proxy.close().closeAllConnections();
      process.off('exit', kill);
      if (kill()) await once(child, 'exit');
      fs.rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type Seaweed = Awaited<ReturnType<typeof startSeaweed>>;

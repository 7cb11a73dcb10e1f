import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { zipSync } from 'fflate';
import { FlinkCluster } from '../test/support/flink-cluster.ts';
import { compileForFlink } from '../test/support/flink-install.ts';
import type { Benchmark } from './benchmark.ts';
import { JOB, outcomeOf, requireFlink, type Run, type Settings, settingsOf } from './engines.ts';
import { newFolder, ROOT, TAILRACE, timeCommand } from './measure.ts';
import { TUMBLING } from './streaming.ts';

export const BRIDGE: Benchmark = {
  name: 'bridge',
  unit: 'million events per wall s',
  peerName: "Flink's own window on the same cluster",
  moreIsBetter: true,
  async *rounds({ events = TUMBLING.events }) {
    const run = { ...TUMBLING, events, parallelism: 2 };
    const jar = workloadJar();
    // With one slot each, half of the records change processes.
    const cluster = await FlinkCluster.start(requireFlink(), {
      slotsEach: 1,
      jvmFlags: ['-Xmx2g', '-XX:+UseParallelGC'],
    });
    try {
      // The first round only warms the three JVMs up.
      for (let round = 0; ; round++) {
        const ours = await outcomeOn(cluster, run, (settings) => submitOurs(cluster, settings));
        const flink = await outcomeOn(cluster, run, (settings) => submitJava(cluster, settings, jar));
        assert.ok(flink.checksum.results > 0, 'There is no output to compare. Give more events.');
        assert.deepEqual(ours.checksum, flink.checksum, 'Tailrace and Flink give different output.');
        const note = `the same ${flink.checksum.results} results, ${ours.checkpoints} and ${flink.checkpoints} checkpoints`;
        if (round > 0) yield { ours: 1000 / ours.wallNs, peer: 1000 / flink.wallNs, note };
      }
    } finally {
      await cluster.remove();
    }
  },
};

/** Both programs print their figures into the TaskManagers' logs. */
async function outcomeOn(cluster: FlinkCluster, run: Run, submit: (settings: Settings) => unknown) {
  cluster.clearLogs();
  await submit(settingsOf(run, newFolder()));
  while ((await cluster.runningJobs()).length > 0) await setTimeout(2000);
  for (const { status } of (await cluster.get('/jobs')).jobs)
    assert.equal(status, 'FINISHED', cluster.logs().slice(-5000));
  const lines = cluster.logs().match(/\{"(mark|results)".*\}$/gm)!;
  return outcomeOf({ stdout: lines.join('\n'), wallSeconds: NaN }, run.events, undefined);
}

function submitOurs(cluster: FlinkCluster, settings: Settings) {
  const flags = `--checkpoint-interval 1s --retries 0 --env BENCH_SETTINGS --detach --parallelism ${settings.parallelism}`;
  timeCommand(
    process.execPath,
    [TAILRACE, 'run', JOB, '--flink', cluster.url, '--state', settings.state, ...flags.split(' ')],
    {
      env: { ...process.env, ...cluster.env, BENCH_SETTINGS: JSON.stringify(settings) },
    },
  );
}

async function submitJava(cluster: FlinkCluster, settings: Settings, jar: Uint8Array) {
  const body = new FormData();
  body.set('jarfile', new Blob([jar]), 'workload.jar');
  const { filename } = await (await fetch(`${cluster.url}/jars/upload`, { method: 'POST', body })).json();
  const answer = await cluster.post(`/jars/${path.basename(filename)}/run`, {
    entryClass: 'RunWorkload',
    programArgsList: [JSON.stringify(settings)],
  });
  assert.ok(answer.jobid, JSON.stringify(answer));
}

function workloadJar() {
  const work = newFolder();
  compileForFlink(requireFlink(), path.join(ROOT, 'bench/flink'), work);
  const classes = path.join(work, 'classes');
  return zipSync(
    Object.fromEntries(
      fs.readdirSync(classes).map((name) => [name, fs.readFileSync(path.join(classes, name))]),
    ),
  );
}

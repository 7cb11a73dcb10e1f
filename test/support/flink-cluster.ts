import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { type Flink, QUICK_JVM } from './flink-install.ts';
import { freePort } from './mysql-server.ts';

const JOB_MANAGER = 'org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint';
const TASK_MANAGER = 'org.apache.flink.runtime.taskexecutor.TaskManagerRunner';
const OPENED = ['lang', 'nio', 'util', 'util.concurrent', 'util.concurrent.atomic'];

/** Flink's scripts work these out before they start a TaskManager. */
const MEMORY = {
  'framework.heap.size': '128m',
  'framework.off-heap.size': '128m',
  'task.heap.size': '1g',
  'task.off-heap.size': '0b',
  'managed.size': '16m',
  'network.min': '64m',
  'network.max': '64m',
  'jvm-metaspace.size': '256m',
  'jvm-overhead.min': '192m',
  'jvm-overhead.max': '192m',
};

const LOGGING = `rootLogger.level = info
rootLogger.appenderRef.out.ref = out
appender.out.name = out
appender.out.type = Console
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{2} %m%n`;

export interface ClusterOptions {
  slotsEach?: number;
  jvmFlags?: string[];
}

/** A standalone cluster on loopback: one JobManager and two TaskManagers, each a process. */
export class FlinkCluster {
  readonly folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-cluster-'));
  readonly taskManagers: ChildProcess[] = [];
  jobManager!: ChildProcess;
  url = '';
  /** What a command needs to submit to it. */
  readonly env: Record<string, string>;
  #starts = 0;

  private constructor(
    private readonly flink: Flink,
    private readonly options: Required<ClusterOptions>,
  ) {
    this.env = flinkEnvironment(flink);
  }

  static async start(flink: Flink, { slotsEach = 2, jvmFlags = QUICK_JVM }: ClusterOptions = {}) {
    const cluster = new FlinkCluster(flink, { slotsEach, jvmFlags });
    await cluster.#configure();
    await cluster.revive();
    return cluster;
  }

  /** Starts the processes that do not run, and waits until all slots are there. */
  async revive() {
    if (!isAlive(this.jobManager)) this.jobManager = this.#java('jobmanager', JOB_MANAGER);
    for (const index of [0, 1]) {
      if (!isAlive(this.taskManagers[index]))
        this.taskManagers[index] = this.#java(`taskmanager-${index}`, TASK_MANAGER, (id) => [
          `-Dtaskmanager.resource-id=${id}`,
        ]);
    }
    const ids = this.taskManagers.map(({ spawnargs }) => spawnargs.at(-1)!.split('=')[1]).sort();
    for (;;) {
      if (![this.jobManager, ...this.taskManagers].every(isAlive))
        throw new Error(`Flink did not start:\n${this.logs().slice(-5000)}`);
      const known = await this.get('/taskmanagers').catch(() => undefined);
      if (String(known?.taskmanagers?.map(({ id }: { id: string }) => id).sort()) === String(ids)) return;
      await setTimeout(100);
    }
  }

  async get(route: string) {
    return (await fetch(this.url + route)).json();
  }

  async post(route: string, body = {}) {
    return (await fetch(this.url + route, { method: 'POST', body: JSON.stringify(body) })).json();
  }

  async runningJobs(): Promise<string[]> {
    const { jobs } = await this.get('/jobs');
    return jobs.flatMap(({ id, status }: Record<string, string>) =>
      /FINISHED|FAILED|CANCELED/.test(status) ? [] : [id],
    );
  }

  async cancelAll() {
    for (const id of await this.runningJobs()) await fetch(`${this.url}/jobs/${id}`, { method: 'PATCH' });
    while ((await this.runningJobs()).length > 0) await setTimeout(50);
  }

  /** The Node processes that this cluster has started, also those whose TaskManager is gone. */
  children(): { pid: number; parent: number }[] {
    return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,args='], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(this.folder) && line.includes('flink-child.js'))
      .map((line) => line.trim().split(/\s+/).map(Number))
      .map(([pid, parent]) => ({ pid, parent }));
  }

  logs() {
    return this.#logFiles()
      .map((file) => fs.readFileSync(file, 'utf8'))
      .join('');
  }

  clearLogs() {
    for (const file of this.#logFiles()) fs.truncateSync(file);
  }

  async remove() {
    await Promise.all([this.jobManager, ...this.taskManagers].map(kill));
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  async #configure() {
    const [restPort, rpcPort] = [await freePort(), await freePort()];
    this.url = `http://127.0.0.1:${restPort}`;
    const hosts =
      'jobmanager.bind-host jobmanager.rpc.address taskmanager.bind-host taskmanager.host rest.address rest.bind-address';
    const settings = {
      ...Object.fromEntries(hosts.split(' ').map((key) => [key, '127.0.0.1'])),
      ...Object.fromEntries(Object.entries(MEMORY).map(([key, size]) => [`taskmanager.memory.${key}`, size])),
      'taskmanager.cpu.cores': 1,
      'taskmanager.numberOfTaskSlots': this.options.slotsEach,
      // So that a job's records cross processes.
      'taskmanager.load-balance.mode': 'SLOTS',
      'rest.port': restPort,
      'jobmanager.rpc.port': rpcPort,
      'io.tmp.dirs': this.folder,
      'web.tmpdir': this.folder,
      'web.refresh-interval': '200 ms',
      'metrics.fetcher.update-interval': '200 ms',
      'heartbeat.interval': '500 ms',
      'cluster.registration.max-timeout': '500 ms',
      'cluster.registration.error-delay': '500 ms',
      'pekko.ask.timeout': '60 s',
    };
    const lines = Object.entries(settings).map(([key, value]) => `${key}: ${value}\n`);
    fs.writeFileSync(path.join(this.folder, 'config.yaml'), lines.join(''));
    fs.writeFileSync(path.join(this.folder, 'log4j2.properties'), LOGGING);
  }

  #logFiles() {
    return fs
      .readdirSync(this.folder)
      .flatMap((name) => (name.endsWith('.log') ? [path.join(this.folder, name)] : []));
  }

  #java(name: string, mainClass: string, more: (id: string) => string[] = () => []) {
    const { flink, folder } = this;
    const log = fs.openSync(path.join(folder, `${name}.log`), 'a');
    const args = [
      ...this.options.jvmFlags,
      ...OPENED.map((it) => `--add-opens=java.base/java.${it}=ALL-UNNAMED`),
      ...[`-Djava.io.tmpdir=${folder}`, `-Dlog4j.configurationFile=${folder}/log4j2.properties`],
      ...['-cp', path.join(flink.lib, '*'), mainClass, '--configDir', folder],
      ...more(`${name}-${this.#starts++}`),
    ];
    const child = spawn(flink.java, args, {
      cwd: folder,
      stdio: ['ignore', log, log],
      env: { TAILRACE_NODE: process.execPath, ...process.env },
    });
    fs.closeSync(log);
    const end = () => child.kill('SIGKILL');
    process.once('exit', end);
    child.once('exit', () => process.off('exit', end));
    return child;
  }
}

/** For a command with --flink. */
export function flinkEnvironment({ lib, java }: Flink): Record<string, string> {
  return {
    FLINK_HOME: path.dirname(lib),
    JAVA_HOME: path.isAbsolute(java) ? path.resolve(java, '../..') : '',
  };
}

const isAlive = (child: ChildProcess | undefined) => child?.exitCode === null && child.signalCode === null;

/** With SIGKILL. Resolves when it is gone. */
export async function kill(child: ChildProcess) {
  if (!isAlive(child)) return;
  child.kill('SIGKILL');
  await once(child, 'exit');
}

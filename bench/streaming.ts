import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { compileForFlink, type Flink } from '../test/support/flink-install.ts';
import { measureNode, ROOT } from './measure.ts';

/** The name of a file in workloads/ and of a case in flink/RunWorkload.java, and the size of its input. */
export interface Workload {
  name: string;
  events: number;
  keys: number;
}

interface Outcome {
  cpuNsPerEvent: number;
  checksum: { results: number; hash: number };
  checkpoints: number;
  peakMb: number;
}

/** A fixed heap, as Flink's scripts give it, and the collector that costs it less CPU here than the default. */
const JVM_FLAGS = ['-Xms2g', '-Xmx2g', '-XX:+UseParallelGC'];

/** Runs a workload on Tailrace, on Flink and as a loop, each in a process of its own. */
export class Streaming {
  readonly #folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-bench-'));
  #javaArgs: string[] | undefined;

  constructor(private readonly flink: Flink) {}

  compare(workload: Workload) {
    const tailrace = this.#runInNode('tailrace', workload);
    const flink = this.#runOnFlink(workload);
    const loop = this.#runInNode('loop', workload);
    assert.deepEqual(tailrace.checksum, flink.checksum, 'Tailrace and Flink give different output.');
    assert.deepEqual(loop.checksum, flink.checksum, 'The loop and Flink give different output.');
    return { tailrace, flink, loop };
  }

  remove() {
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }

  #runInNode(engine: 'tailrace' | 'loop', workload: Workload): Outcome {
    const script = path.join(ROOT, 'bench/run-workload.mjs');
    const { stdout, peakMb } = measureNode([script, engine, ...this.#argumentsFor(workload)]);
    return { ...JSON.parse(stdout), peakMb };
  }

  #runOnFlink(workload: Workload): Outcome {
    this.#javaArgs ??= compileForFlink(this.flink, path.join(ROOT, 'bench/flink'), this.#folder);
    const args = [...JVM_FLAGS, ...this.#javaArgs, 'RunWorkload', ...this.#argumentsFor(workload)];
    return JSON.parse(execFileSync(this.flink.java, args, { encoding: 'utf8' }));
  }

  /** Each run gets an empty folder for its checkpoints. */
  #argumentsFor({ name, events, keys }: Workload) {
    return [name, String(events), String(keys), fs.mkdtempSync(path.join(this.#folder, 'state-'))];
  }
}

import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { installFromConda } from './conda.ts';

const FLINK_VERSION = '2.2.0';
const JAVA_VERSION = 17;
const CONF = path.resolve(import.meta.dirname, '../e2e/flink/conf');

export const HOW_TO_GET_FLINK = `set FLINK_HOME and put a JDK ${JAVA_VERSION} on the PATH, or install micromamba, mamba or conda`;

export interface Flink {
  /** The folder of its jars. */
  lib: string;
  java: string;
  javac: string;
}

/** Flink and a JDK to run it: those of this machine, else conda-forge's, installed on first use. */
export function findFlink(): Flink | undefined {
  const lib = findJars();
  if (!lib) return undefined;
  const jdk = findJdk();
  return jdk && { lib, ...jdk };
}

/**
 * Compiles a folder of Java files into `work`, where Flink will keep its temporary files too.
 * Returns the arguments for `java` that go before the name of the main class.
 */
export function compileForFlink({ lib, javac }: Flink, sources: string, work: string): string[] {
  const classes = path.join(work, 'classes');
  const classPath = [classes, CONF, path.join(lib, '*')].join(path.delimiter);
  const files = fs.readdirSync(sources).map((name) => path.join(sources, name));
  execFileSync(javac, ['-proc:none', '-cp', classPath, '-d', classes, ...files], { stdio: ['ignore', 2, 2] });
  return ['-cp', classPath, `-Dflink.conf=${CONF}`, `-Djava.io.tmpdir=${work}`];
}

function findJars() {
  const home = process.env.FLINK_HOME;
  if (home) {
    const lib = path.resolve(home, 'lib');
    if (!fs.existsSync(lib)) throw new Error(`FLINK_HOME names ${home}, which has no lib folder.`);
    return lib;
  }
  // The package depends on Python, which the jars do not need.
  const packages = [`apache-flink-libraries=${FLINK_VERSION}`];
  const prefix = installFromConda(`flink-${FLINK_VERSION}`, packages, ['--no-deps']);
  return prefix && path.join(prefix, 'pyflink/lib');
}

function findJdk() {
  if (['java', 'javac'].every((tool) => majorVersion(tool) >= JAVA_VERSION)) {
    return { java: 'java', javac: 'javac' };
  }
  const prefix = installFromConda(`openjdk-${JAVA_VERSION}`, [`openjdk=${JAVA_VERSION}`]);
  if (!prefix) return undefined;
  return { java: path.join(prefix, 'bin/java'), javac: path.join(prefix, 'bin/javac') };
}

/** NaN if the tool is missing, or too old to know `--version`. */
function majorVersion(tool: string) {
  const { stdout } = spawnSync(tool, ['--version'], { encoding: 'utf8' });
  return Number(/\d+/.exec(stdout ?? '')?.[0]);
}

/** Nearly all of a test's work is loading classes and setting up tasks, which the optimising compiler and the verifier only slow down. */
export const QUICK_JVM = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UseSerialGC',
  '-XX:+UnlockDiagnosticVMOptions',
  '-XX:-BytecodeVerificationRemote',
  '-XX:-PrintWarnings',
];

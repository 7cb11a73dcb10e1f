import fs from 'node:fs/promises';
import path from 'node:path';
import { refusal, TailraceError, unsupported } from '../../../base/errors.ts';

const REMEDY = "Set FLINK_HOME to a folder whose lib/ has the jars of your cluster's Flink version.";

/** The user's Flink jars. */
export interface FlinkHome {
  readonly version: string;
  readonly classPath: string;
}

export async function findFlinkHome(): Promise<FlinkHome> {
  const home = process.env.FLINK_HOME;
  if (!home) throw refusal(`--flink needs Flink's jars to build its bridge. ${REMEDY}`);
  const lib = path.resolve(home, 'lib');
  const names = await fs.readdir(lib).catch(() => []);
  const version = names.map((name) => /^flink-dist.*?-(\d+\.\d+.*)\.jar$/.exec(name)?.[1]).find(Boolean);
  if (!version) throw refusal(`${lib} holds no flink-dist jar. ${REMEDY}`);
  if (!version.startsWith('2.')) throw unsupported(`Flink ${version}`, 'Use Flink 2.');
  return { version, classPath: path.join(lib, '*') };
}

/** The bridge is built against internal classes of Flink, which change between minor versions. */
export function requireSameFlink({ version }: FlinkHome, ofCluster: string): void {
  const [ours, theirs] = [version, ofCluster].map((it) => /^\d+\.\d+/.exec(it)?.[0]);
  if (ours !== theirs)
    throw refusal(`The cluster runs Flink ${ofCluster}, and FLINK_HOME has ${version}. ${REMEDY}`);
}

export function jdkTool(name: 'java' | 'javac'): string {
  return process.env.JAVA_HOME ? path.join(process.env.JAVA_HOME, 'bin', name) : name;
}

export function missingJdk(name: 'java' | 'javac'): TailraceError {
  return refusal(`--flink needs ${jdkTool(name)}. Install a JDK 17, and put it on the PATH or in JAVA_HOME.`);
}

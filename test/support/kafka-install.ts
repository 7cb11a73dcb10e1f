import path from 'node:path';
import { installFromConda } from './conda.ts';

/** The path of a Python that has librdkafka and its binding: conda-forge's, installed on first use. */
export function findKafkaPython(): string | undefined {
  const prefix = installFromConda('librdkafka-2.14', ['python-confluent-kafka=2.14', 'python=3.12']);
  return prefix && path.join(prefix, 'bin/python');
}

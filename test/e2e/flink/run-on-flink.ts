import path from 'node:path';
import type { Flink } from '../../support/flink-install.ts';
import { askFlink } from '../../support/flink-oracle.ts';
import type { Case } from './cases.ts';
import type { Seen } from './tailrace-job.ts';

export interface FlinkReport {
  /** Results that share a `turn` came from timers that were due together. It is null for those of a record. */
  results: { output: string; turn: number | null; seen: Seen }[];
  /** The situations that the case got into, such as "late firing". */
  reached: string[];
}

export const runOnFlink = (flink: Flink, cases: Case[]) =>
  askFlink<Case, FlinkReport>(flink, path.join(import.meta.dirname, 'java/Oracle.java'), cases);

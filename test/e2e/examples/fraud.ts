import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import type { Alert } from '../../../examples/fraud/rules.ts';
import { ROOT } from '../../support/workspace.ts';

export const FRAUD = path.join(ROOT, 'examples/fraud');

export function readmeBlocks(language: string) {
  const readme = fs.readFileSync(path.join(FRAUD, 'README.md'), 'utf8');
  return [...readme.matchAll(/^```(\w*)\n([^]*?)^```$/gm)]
    .filter((block) => block[1] === language)
    .map((block) => block[2]);
}

/** Each planted fraud has one alert, which names its events, and there is no other. */
export function expectAlertsFor(planted: Omit<Alert, 'why'>[], alerts: unknown[]) {
  const lines = (frauds: typeof planted) =>
    frauds.map(({ rule, user, events }) => `${user} ${rule} ${events}`).sort();
  expect(new Set(planted.map(({ rule }) => rule)).size).toBe(4);
  expect(lines(alerts as Alert[])).toEqual(lines(planted));
}

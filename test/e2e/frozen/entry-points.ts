import fs from 'node:fs';
import path from 'node:path';
import { ROOT } from '../../support/workspace.ts';

const { exports } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8'));

/** The built declarations of each entry point, the main one first. */
export const ENTRY_POINTS = Object.entries<{ types?: { require: string } }>(exports).flatMap(
  ([subpath, { types }]) =>
    types ? [{ name: subpath.slice(2) || 'index', file: path.join(ROOT, types.require) }] : [],
);

import fs from 'node:fs';
import path from 'node:path';
import { Checksum } from './checksum.mjs';
import { eventAt } from './events.mjs';
import { newFolder } from './measure.ts';

const LINES_PER_WRITE = 10_000;

/** Writes the generator's events as JSON Lines files that follow each other in time, and returns their folder. */
export function writeEventFiles(events: number, keys: number, files: number): string {
  const folder = newFolder();
  for (let file = 0, index = 0; file < files; file++) {
    const name = path.join(folder, `events-${String(file).padStart(3, '0')}.jsonl`);
    for (const end = Math.round(((file + 1) * events) / files); index < end;) {
      const length = Math.min(LINES_PER_WRITE, end - index);
      const lines = Array.from({ length }, () => `${JSON.stringify(eventAt(index++, keys, 0))}\n`);
      fs.appendFileSync(name, lines.join(''));
    }
  }
  return folder;
}

/** Of the published files. */
export function checksumOfFiles(folder: string) {
  const checksum = new Checksum();
  for (const name of fs.readdirSync(folder).filter((it) => !it.startsWith('.'))) {
    for (const line of fs.readFileSync(path.join(folder, name), 'utf8').match(/.+/g) ?? []) {
      const { key, end, value } = JSON.parse(line);
      checksum.add(key, end, value);
    }
  }
  return { ...checksum };
}

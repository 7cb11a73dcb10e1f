import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { TailraceError } from '../../base/errors.ts';
import { printable } from '../../base/log.ts';
import { JOB_STARTER, PIPELINE_STARTER } from '../starters.ts';

export interface InitFlags {
  readonly pipeline?: boolean;
}

/** Writes nothing unless all its files are new. */
export async function init(folder: string, { pipeline }: InitFlags): Promise<void> {
  const { files, nextSteps } = pipeline ? PIPELINE_STARTER : JOB_STARTER;
  const placed = Object.entries(files).map(([name, text]) => ({ file: path.join(folder, name), text }));
  const taken = placed.find(({ file }) => existsSync(file));
  if (taken) throw new TailraceError('config', `${taken.file} exists. Move it away, or give another folder.`);
  for (const { file, text } of placed) {
    await fs.mkdir(path.dirname(file), { recursive: true });
    await fs.writeFile(file, text, { flag: 'wx' });
  }
  const where = path.relative('', folder) === '' ? '' : `, in ${folder}`;
  const written = placed.map(({ file }) => file).join(' and ');
  process.stdout.write(printable(`Wrote ${written}. Next${where}:\n\n  ${nextSteps.join('\n  ')}\n`));
}

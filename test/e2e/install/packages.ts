import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../../support/workspace.ts';

/** As in a user's shell: `npm run` passes on settings, and a PATH with this checkout's tools. */
export const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) =>
        !/^(npm_(package|lifecycle)_.*|npm_config_(local_|global_)?prefix|NODE_(ENV|PATH))$/.test(name),
    ),
  ),
  PATH: process.env
    .PATH!.split(path.delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(path.delimiter),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
};

/** Gives what the program prints, and rejects with all of that if it fails. */
export async function run(cwd: string, program: string, args: string[], env = {}) {
  const options = { cwd, env: { ...USER_ENV, ...env }, timeout: 230_000 };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

export function writeFiles(folder: string, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), text);
  }
  return folder;
}

/** The tarball of this checkout, and the paths in it. */
export async function pack(folder: string) {
  const printed = await run(ROOT, 'npm', ['pack', '--json', '--pack-destination', folder]);
  const [{ filename, files }] = Object.values<{ filename: string; files: { path: string }[] }>(
    JSON.parse(printed),
  );
  return { tarball: path.join(folder, filename), paths: files.map((file) => file.path) };
}

/** The URL of a new repository with the files of this checkout as they are, committed or not. */
export async function repositoryIn(folder: string) {
  const listed = await run(ROOT, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of listed.split('\0').filter((file) => file && fs.existsSync(path.join(ROOT, file))))
    fs.cpSync(path.join(ROOT, file), path.join(folder, file));
  const author = ['user.name=Test', 'user.email=test@localhost', 'commit.gpgsign=false'];
  for (const command of ['init', 'add .', 'commit --quiet --message=Test'])
    await run(folder, 'git', [...author.flatMap((setting) => ['-c', setting]), ...command.split(' ')]);
  return `git+file://${folder}`;
}

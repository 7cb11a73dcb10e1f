import fs from 'node:fs';
import path from 'node:path';

export function findChromium(): string | undefined {
  const folders = (process.env.PATH ?? '').split(path.delimiter);
  const onPath = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
    folders.map((folder) => path.join(folder, name)),
  );
  return process.env.TAILRACE_CHROMIUM ?? onPath.find((file) => fs.existsSync(file));
}

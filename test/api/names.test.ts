import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pathSegment } from '../../src/base/names.ts';
import { defineJob } from '../../src/index.ts';
import { LocalStore } from '../../src/storage/local-store.ts';
import { runCli } from '../support/cli.ts';
import { seeded } from '../support/scale.ts';
import { tempFolder } from '../support/workspace.ts';
import { project, published } from '../support/engine.ts';

test('a name becomes one visible file name, from which it can be read back', () => {
  const unit = fc.oneof(
    fc.constantFrom(...'./\\% :\0\n'),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  );
  const property = fc.property(fc.string({ unit, minLength: 1 }), (name) => {
    expect(pathSegment(name)).not.toMatch(/^\.|[. ]$|[/\\:\p{Cc}]/u);
    expect(decodeURIComponent(pathSegment(name))).toBe(name);
  });
  fc.assert(property, seeded(1000));
});

test('a job, source and sink named like paths stay in their folders, and resume', async () => {
  const root = project({
    'a/b/in.jsonl': '1\n',
    'a/b/job.mjs': `import { defineJob, files } from 'tailrace';
      export default defineJob('../x', (job) => job.from('..', files.read('in.jsonl')).to('../../y', files.write('out')));`,
  });
  const cwd = path.join(root, 'a/b');
  for (let runs = 0; runs < 2; runs++)
    expect(await runCli(['run', 'job.mjs'], { cwd })).toMatchObject({ code: 0 });
  expect(fs.readdirSync(path.join(root, 'a'))).toEqual(['b']);
  expect(fs.readdirSync(cwd).sort()).toEqual(['.tailrace', 'in.jsonl', 'job.mjs', 'out']);
  expect(fs.readdirSync(path.join(cwd, '.tailrace'))).toEqual(['%2E.%2Fx']);
  expect(published(cwd, 'out')).toEqual([1]);
});

test('a name too long for a file is refused', () => {
  expect(() => defineJob('é'.repeat(91), () => undefined)).toThrow(/over 180 bytes/);
});

test.each(['../x', 'a/../../x', '..'])('the store refuses the key %s', async (key) => {
  const folder = tempFolder();
  await expect(new LocalStore(path.join(folder, 'store')).write(key, Buffer.of(1))).rejects.toThrow(
    /outside/,
  );
  expect(fs.readdirSync(folder)).toEqual([]);
});

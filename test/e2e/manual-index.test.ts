import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { METRIC_NAMES } from '../../src/ui/metrics.ts';
import { ROOT } from '../support/workspace.ts';

const DOCS = fs
  .readdirSync(path.join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'));
const proseOf = (page: string) =>
  fs.readFileSync(path.resolve(ROOT, page), 'utf8').replace(/^```[^]*?^```/gm, '');

/** As GitHub makes them. */
const anchorsOf = (page: string) =>
  proseOf(page)
    .match(/(?<=^#+ ).*/gm)!
    .map((title) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

test('every link of the manual leads somewhere, and the README lists every page', () => {
  const broken = ['README.md', ...DOCS.map((name) => `docs/${name}`)].flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? path.join(ROOT, path.dirname(page), file) : path.join(ROOT, page);
      return fs.existsSync(target) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : [`${page} ${link}`];
    }),
  );
  expect(broken).toEqual([]);
  expect(DOCS.filter((name) => !proseOf('README.md').includes(`(docs/${name})`))).toEqual([]);
});

test('the manual names every export and every metric', async () => {
  const entries = ['index', 'mysql', 'paimon', 'iceberg', 'kafka', 'query', 'testing/index'];
  const exported = (
    await Promise.all(entries.map((name) => import(path.join(ROOT, `dist/${name}.js`))))
  ).flatMap(Object.keys);
  expect(exported.filter((name) => !new RegExp(`\`${name}[\`(]`).test(proseOf('docs/jobs/api.md')))).toEqual(
    [],
  );
  expect(
    METRIC_NAMES.filter((name) => !proseOf('docs/operations/dashboard.md').includes(`\`${name}\``)),
  ).toEqual([]);
});

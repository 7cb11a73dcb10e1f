import path from 'node:path';
import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import { expect, test } from 'vitest';
import { ROOT } from '../support/workspace.ts';

// The project's own configuration, without the type checker, which knows only files that exist.
const eslint = new ESLint({ cwd: ROOT, overrideConfig: tseslint.configs.disableTypeChecked as never });

test.each([
  ['runtime/x.ts', "import '../hosts/run-job.ts';", ['runtime may not import from hosts.']],
  [
    'runtime/x.ts',
    "import '../operators/window/combiner.ts';",
    ['runtime may not import from operators/window.'],
  ],
  ['runtime/x.ts', "import '../operators/cep/matcher.ts';", ['runtime may not import from operators/cep.']],
  ['base/x.ts', "import type { Job } from '../api/job.ts';", ['base may not import from api.']],
  ['state/x.ts', "export * from '../index.ts';", ['state may not import from index.ts.']],
  ['api/x.ts', "export { run } from '../cli/run.ts';", ['api may not import from cli.']],
  ['hosts/x.ts', "await import('../replication/x.ts');", ['hosts may not import from replication.']],
  ['cli/x.ts', "import '../../test/support/cli.ts';", ['cli may not import from ...']],
  ['connectors/mysql/x.ts', "import '../paimon/sink.ts';", ['The mysql connector may not import paimon.']],
  ['connectors/mysql/a/x.ts', "import '../y.ts'; import '../../../table/schema.ts';", []],
  ['hosts/x.ts', "import 'node:fs'; import './run-job.ts'; import '../base/log.ts';", []],
])('%s: %s', async (file, source, expected) => {
  const [{ messages }] = await eslint.lintText(source, { filePath: path.join(ROOT, 'src', file) });
  const found = messages.filter(({ ruleId, fatal }) => fatal || ruleId === 'tailrace/import-direction');
  expect(found.map(({ message }) => message)).toEqual(expected);
});

import { expect, test } from 'vitest';
import { paimon } from '../../../../src/paimon.ts';
import { startCli } from '../../../support/cli.ts';
import { COLUMNS, commit, insert, LOGGED, newTable, remove, row, update } from './harness.ts';

function follow(table: string, ...flags: string[]) {
  const cli = startCli(['read', table, '--follow', ...flags]);
  const printed = (text: string) => cli.waitFor(`it printed ${text}`, () => cli.output.stdout.includes(text));
  return { ...cli, printed };
}

async function twoSnapshots() {
  const table = newTable();
  const sink = paimon.write(table, LOGGED);
  const state = await commit(sink, [[insert(row(1, 'old'))], [update(row(1, 'old'), row(1, 'one'))]]);
  return { table, sink, state };
}

test('every format prints the rows, then each change and new column, until Ctrl-C', async () => {
  const { table, sink, state } = await twoSnapshots();
  const all = ['table', 'jsonl', 'csv'].map((format) => follow(table, '--format', format));
  for (const { printed } of all) await printed('one');
  await commit(sink, [[remove(row(1, 'one')), insert(row(2, 'two'))]], state);
  for (const { printed } of all) await printed('two');
  const wider = paimon.write(table, { ...LOGGED, columns: { ...COLUMNS, n: 'INT' } });
  await commit(wider, [[insert({ ...row(3, 'three'), n: 9 })]], state);

  const [aligned, jsonl, csv] = all;
  for (const { printed } of [aligned, jsonl]) await printed('three');
  expect(await aligned.kill('SIGINT')).toMatchObject({
    code: 0,
    stdout: `snapshot  kind  id  name
--------  ----  --  ----
       2  +I     1  one
       3  -D     1  one
       3  +I     2  two

snapshot  kind  id  name   n
--------  ----  --  -----  -
       4  +I     3  three  9
`,
  });
  expect(await jsonl.kill('SIGTERM')).toMatchObject({ code: 0 });
  expect(jsonl.output.stdout.split('\n').slice(2)).toEqual([
    '{"snapshot":3,"kind":"+I","row":{"id":2,"name":"two"}}',
    '{"snapshot":4,"kind":"+I","row":{"id":3,"name":"three","n":9}}',
    '',
  ]);
  expect(await csv.exit).toMatchObject({
    code: 1,
    stdout: 'snapshot,kind,id,name\n2,+I,1,one\n3,-D,1,one\n3,+I,2,two\n',
    stderr: expect.stringContaining('--follow --changelog --snapshot 4'),
  });
});

test('--changelog and --snapshot choose where it begins', async () => {
  const { table } = await twoSnapshots();
  const [first, second] = ['1,+I,1,old\n', '2,-U,1,old\n2,+U,1,one\n'];
  const cases = [
    { cli: follow(table, '--format=csv', '--snapshot=1'), lines: first + second },
    { cli: follow(table, '--format=csv', '--changelog'), lines: first + second },
    { cli: follow(table, '--format=csv', '--changelog', '--snapshot=2'), lines: second },
  ];
  for (const { cli, lines } of cases) {
    await cli.printed('one');
    expect(await cli.kill('SIGINT')).toMatchObject({ code: 0, stdout: `snapshot,kind,id,name\n${lines}` });
  }
});

test('it waits for a first snapshot, and ends quietly when its pipe is closed', async () => {
  const table = newTable();
  const sink = paimon.write(table, LOGGED);
  const state = await commit(sink, [[]]);
  const cli = follow(table);
  await cli.printed('name');
  cli.child.stdout.destroy();
  await commit(sink, [[insert(row(1))]], state);
  expect(await cli.exit).toMatchObject({ code: 0, stderr: '' });
});

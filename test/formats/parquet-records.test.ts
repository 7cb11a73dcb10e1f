import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { parquetMetadata, parquetReadObjects } from 'hyparquet';
import { expect, test } from 'vitest';
import { parquetEncoding } from '../../src/formats/parquet/record-writer.ts';
import { range } from '../support/engine.ts';
import { besideSecondReader, PAIMON_CHECK } from '../support/second-reader.ts';
import { tempFolder } from '../support/workspace.ts';

const encoding = parquetEncoding([
  { name: 'id', type: 'int64' },
  { name: 'same', type: 'int32' },
  { name: 'kind', type: 'string' },
  { name: 'real', type: 'double' },
  { name: 'price', type: 'decimal(5,2)' },
  { name: 'flag', type: 'boolean' },
  { name: 'nothing', type: 'string' },
]);

// The first row group has several pages, and in its second page `kind` has only nulls.
const GROUP_ROWS = [40_000, 1, 9];
const records = range(40_010).map((id) => ({
  id: BigInt(id),
  same: -7,
  kind: id % 7 === 0 || (id > 16_000 && id < 33_000) ? null : `é${id % 1000}`,
  real: [0, -0, 1.5][id % 3],
  price: (id % 5) - 2,
  flag: id % 3 === 0,
  nothing: null,
}));

async function joinedFile() {
  async function* chunks() {
    const rows = records.map(encoding.rowOf);
    for (const count of GROUP_ROWS) yield (await encoding.encode(rows.splice(0, count))).bytes;
  }
  const pieces = [encoding.head];
  for await (const piece of encoding.join!(chunks())) pieces.push(piece);
  return new Uint8Array(Buffer.concat(pieces));
}

test('only columns whose values repeat get a dictionary, and all read back', async () => {
  const { buffer: file } = await joinedFile();
  const { columns } = parquetMetadata(file).row_groups[0];
  const withDictionary = columns.filter(({ meta_data }) => meta_data!.dictionary_page_offset);
  expect(withDictionary.map(({ meta_data }) => meta_data!.path_in_schema[0])).toEqual([
    'same',
    'kind',
    'real',
    'price',
  ]);
  expect(await parquetReadObjects({ file })).toEqual(records);
});

test.skipIf(!PAIMON_CHECK)('Arrow reads the same rows', async () => {
  const file = path.join(tempFolder(), 'part.parquet');
  fs.writeFileSync(file, await joinedFile());
  const script = `import json, sys, pyarrow.parquet as p
print(json.dumps(p.read_table(sys.argv[1], page_checksum_verification=True).to_pylist(), default=float))`;
  const output = execFileSync(besideSecondReader('python'), ['-c', script, file], { maxBuffer: 2 ** 26 });
  expect(JSON.parse(String(output))).toEqual(records.map((record) => ({ ...record, id: Number(record.id) })));
});

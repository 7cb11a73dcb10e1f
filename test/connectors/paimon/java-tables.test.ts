import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import type { ColumnType } from '../../../src/table/schema.ts';
import { isBinary, isText, timestampPrecision } from '../../../src/table/types.ts';
import { BinaryRowEncoder } from '../../../src/connectors/paimon/format/binary-row.ts';
import { MANIFEST_LIST_SCHEMA, MANIFEST_SCHEMA } from '../../../src/connectors/paimon/format/manifests.ts';
import { parseType, typeJson } from '../../../src/connectors/paimon/format/types.ts';
import { displayRows } from '../../../src/cli/read-formats.ts';
import { decodeStoredRow } from '../../../src/connectors/paimon/format/stored-row.ts';
import { nanosPerUnit } from '../../../src/table/value-text.ts';
import { PAIMON_DATA, tableChangelog, tableRows } from '../../support/paimon.ts';
import { batchOf, type Input, readJson, tableOf } from './harness.ts';

const data = (...parts: string[]) => path.join(PAIMON_DATA!, ...parts);
const jsonLines = (...parts: string[]) =>
  fs
    .readFileSync(data(...parts), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const unordered = (items: unknown[]) =>
  items
    .map((item) => JSON.stringify(item, (_, value) => (typeof value === 'bigint' ? `${value}n` : value)))
    .sort();

function columnTypes(table: string): ColumnType[] {
  const newest = fs.readdirSync(data(table, 'schema')).sort().at(-1)!;
  return readJson(data(table, 'schema', newest)).fields.map(({ type }: { type: string }) => parseType(type));
}

/** A row of the files that Java wrote, in which timestamps are nanoseconds. */
function fromJava(row: unknown[], types: ColumnType[]) {
  const inputs = types.map((type, index) => {
    const value = row[index];
    if (typeof value === 'boolean') return Number(value);
    if (typeof value !== 'string' || isText(type)) return value as Input;
    const precision = timestampPrecision(type);
    return isBinary(type)
      ? Buffer.from(value, 'hex')
      : BigInt(value) / (precision === undefined ? 1n : nanosPerUnit(precision));
  });
  return batchOf(
    tableOf(
      'java',
      types.map((type) => ['column', type]),
    ),
    [['+I', ...inputs]],
  );
}

const shown = (row: unknown[], types: ColumnType[]) => displayRows(fromJava(row, types))[0];

describe.skipIf(!PAIMON_DATA)('against Paimon’s Java core', () => {
  test('row bytes, hashes and buckets are the same', () => {
    for (const vector of readJson(data('bucket-vectors.json')).vectors) {
      const types: ColumnType[] = vector.types.map(parseType);
      const { columns } = fromJava(vector.values, types);
      const encoder = new BinaryRowEncoder(columns);
      const buckets = Object.keys(vector.buckets).map((count) => [count, encoder.bucket(0, Number(count))]);
      expect({
        ...vector,
        rowHex: encoder.stored(0).toString('hex', 4),
        hash: encoder.hash(0),
        buckets: Object.fromEntries(buckets),
      }).toEqual(vector);
      expect(decodeStoredRow(encoder.stored(0), types)).toEqual(columns.map((column) => column.get(0)));
    }
  });

  test.each([
    'all_types_changelog',
    'append_complex_data',
    'append_with_multiple_ts_precision_and_timezone',
    'escaped_partitions',
    'pk_table_scan_and_read_mor',
    'pk_table_with_alter_table',
    'schema_evolution',
  ])('%s has the rows that Java reads', async (table) => {
    const expected = jsonLines(table, 'expected-java.jsonl').map((row) => shown(row, columnTypes(table)));
    expect(unordered((await tableRows(data(table))).map(Object.values))).toEqual(unordered(expected));
  });

  test.each(['all_types_changelog', 'append_complex_data', 'append_with_multiple_ts_precision_and_timezone'])(
    '%s is shown as pypaimon shows it, but for trailing zeros and the spelling of UTC',
    async (table) => {
      const plain = (row: object) =>
        JSON.stringify(row)
          .replaceAll('+00:00', 'Z')
          .replace(/(:\d\d\.\d*?)0*(Z?")/g, '$1$2')
          .replace(/\.(Z?")/g, '$1');
      expect((await tableRows(data(table))).map(plain).sort()).toEqual(
        jsonLines(table, 'expected.jsonl').map(plain).sort(),
      );
    },
  );

  test('the changelog is the one that Java streams, in the same order for each key', async () => {
    const table = 'all_types_changelog';
    const byKey = (changes: { row: unknown[] }[]) =>
      changes.toSorted((a, b) => +(a.row[0]! > b.row[0]!) - +(a.row[0]! < b.row[0]!));
    const expected = jsonLines(table, 'expected-changelog.jsonl').map((change) => ({
      ...change,
      row: shown(change.row, columnTypes(table)),
    }));
    const changes = (await tableChangelog(data(table))).map((change) => ({
      ...change,
      row: Object.values(change.row),
    }));
    expect(byKey(changes)).toEqual(byKey(expected));
  });

  test('types and manifest schemas are spelled as Java spells them', () => {
    for (const { type } of readJson(data('all_types_changelog/schema/schema-0')).fields) {
      expect(typeJson(parseType(type)!, !type.endsWith('NOT NULL'))).toBe(type);
    }
    const folder = data('all_types_changelog/manifest');
    const files = fs.readdirSync(folder).map((name) => fs.readFileSync(path.join(folder, name), 'latin1'));
    const withoutNamespaces = (text: string) => text.replaceAll(/"namespace":"[\w.]+",/g, '');
    for (const schema of [MANIFEST_SCHEMA, MANIFEST_LIST_SCHEMA]) {
      expect(files.some((file) => withoutNamespaces(file).includes(withoutNamespaces(schema)))).toBe(true);
    }
  });
});

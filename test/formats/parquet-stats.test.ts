import { expect, test } from 'vitest';
import { columnStats } from '../../src/formats/parquet/column-stats.ts';
import { ColumnVector } from '../../src/table/column-vector.ts';

test.each([
  ['sixteen chars ok', 'sixteen chars ok', 'sixteen chars ok'],
  ['seventeen chars ok', 'seventeen chars ', 'seventeen chars!'],
  ['😀'.repeat(17), '😀'.repeat(16), `${'😀'.repeat(15)}😁`],
  ['\ud7ff'.repeat(17), '\ud7ff'.repeat(16), `${'\ud7ff'.repeat(15)}\ue000`],
  [`a${'\u{10ffff}'.repeat(16)}`, `a${'\u{10ffff}'.repeat(15)}`, 'b'],
  ['\u{10ffff}'.repeat(17), undefined, undefined],
])('text bounds are cut to 16 characters and still enclose the value (%#)', (text, min, max) => {
  const column = new ColumnVector({ name: 'STRING' });
  column.pushText(text);
  const stats = columnStats(column, Int32Array.of(0), 1);
  expect([stats.min?.toString(), stats.max?.toString()]).toEqual([min, max]);
});

test('float bounds cover both zeros, and are unknown beside NaN', () => {
  const column = new ColumnVector({ name: 'DOUBLE' });
  for (const value of [0, NaN]) column.push(value);
  expect(columnStats(column, Int32Array.of(0), 1)).toMatchObject({ min: -0, max: 0 });
  expect(columnStats(column, Int32Array.of(0, 1), 2)).toMatchObject({ min: null, max: null });
});

import { expect, test } from 'vitest';
import { failureOf } from '../../support/engine.ts';
import { recordsOf, writeAll } from './parts.ts';

class Account {
  #id = 7;
  get id() {
    return this.#id;
  }
}

const record = { error: new RangeError('too far'), pattern: /a+/g, bytes: Uint8Array.of(1, 2).buffer };

test.each([
  ['jsonl', { error: expect.objectContaining({ message: 'too far' }), pattern: '/a+/g', bytes: [1, 2] }],
  ['csv', { error: expect.stringContaining('"message":"too far"'), pattern: '/a+/g', bytes: 'AQI=' }],
  [
    'parquet',
    { error: expect.stringContaining('"message":"too far"'), pattern: '"/a+/g"', bytes: Uint8Array.of(1, 2) },
  ],
] as const)(
  '%s has the content of built-in objects, and names a field that is out of reach',
  async (format, written) => {
    expect(await recordsOf(await writeAll([record], { format }))).toEqual([written]);
    for (const owner of [new Account(), new WeakSet(), { call: () => 1 }])
      expect((await failureOf(writeAll([{ owner }], { format }))).message).toMatch(
        /the field "(owner|call)"/,
      );
  },
);

test('an instance gives no row of nulls', async () => {
  const options = { format: 'csv', columns: ['id', 'name'] } as const;
  expect((await failureOf(writeAll([new Account()], options))).message).toMatch(/a record is Account/);
  const named = Object.assign(new Account(), { name: 'NULL' });
  expect(await recordsOf(await writeAll([named], options))).toEqual([{ id: '7', name: 'NULL' }]);
});

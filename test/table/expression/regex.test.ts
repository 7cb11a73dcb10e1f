import fc from 'fast-check';
import { expect, test } from 'vitest';
import { javaRegex } from '../../../src/table/expression/patterns/java-regex.ts';
import { likeMatcher } from '../../../src/table/expression/patterns/sql-patterns.ts';
import { seeded } from '../../support/scale.ts';
import { failureOf } from './support.ts';

const { raw } = String;

test.each([
  ['a$', 'a\r\n', ['a']],
  [raw`a\z`, 'a\n', []],
  ['(?m)^.', 'a\r\nb\u0085c', ['a', 'b', 'c']],
  ['(?s)a.', 'a\n', ['a\n']],
  ['.', '😀', ['😀']],
  [raw`\s`, '\u00a0 ', [' ']],
  [raw`\h\v`, '\u00a0\n', ['\u00a0\n']],
  [raw`\ba`, 'éa a', ['a']],
  ['(?i)[a-cé]', 'BÉ', ['B']],
  ['a(?i:b)c', 'aBc aBC', ['aBc']],
  ['[a-z&&[^aeiou]]+', 'strong', ['str', 'ng']],
  [raw`[^\d[x]]`, '1xy', ['y']],
  ['[]a-]+', 'a]-b', ['a]-']],
  [raw`[\w-.]+`, 'a-b.c d', ['a-b.c', 'd']],
  [raw`\Q1+1\E\-\_}`, '1+1-_}', ['1+1-_}']],
  [raw`\p{Alpha}\p{IsHan}\P{Lu}`, 'é中a z中a', ['z中a']],
  [raw`\x41\u0042\0103\x{1F600}\uD83D\uDE00\e`, 'ABC😀😀\x1b', ['ABC😀😀\x1b']],
  [raw`(?<c>\w)\k<c>\1`, 'abbb', ['bbb']],
  [raw`(?<=\$)\d+?`, '1 $23', ['2']],
])('%s matches as in Java', (source, text, matches) => {
  expect(text.match(javaRegex(source).pattern) ?? []).toEqual(matches);
});

test.each(['a++', '(?>a)', '(?x)a', '(a*)*', raw`(a)?\1`, raw`(?i)(a)\1`, raw`\G`, raw`\p{InGreek}`])(
  '%s is refused, since JavaScript has no equal',
  (source) => expect(failureOf(() => javaRegex(source))).toMatch(/^unsupported/),
);

test.each(['(', ')', '[a', '[b-a]', '*', 'a{', 'a{2,1}', '\\', raw`\y`])('%s is invalid', (source) => {
  expect(failureOf(() => javaRegex(source))).toMatch(/^config/);
});

test('any pattern is translated or refused', () => {
  const unit = fc.constantFrom(...'ab1😀()[]{}^$.|?*+-&,:=!<>\\\\pQEkxu', '(?', '(?i)', '{2}');
  fc.assert(
    fc.property(fc.string({ unit }), (source) => {
      expect(failureOf(() => 'ab1'.match(javaRegex(source).pattern)) ?? '').not.toContain('number of parts');
    }),
    seeded(2000),
  );
});

test('LIKE agrees with a regular expression', () => {
  const text = fc.string({ unit: fc.constantFrom(...'ab😀\n'), maxLength: 6 });
  const pattern = fc.string({ unit: fc.constantFrom(...'ab😀%%_'), maxLength: 6 });
  fc.assert(
    fc.property(text, pattern, (text, pattern) => {
      const model = new RegExp(`^${pattern.replaceAll('%', '.*').replaceAll('_', '.')}$`, 'su');
      expect(likeMatcher(pattern, '!')(text)).toBe(model.test(text));
    }),
    seeded(1000),
  );
});

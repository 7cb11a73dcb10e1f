import { createHash } from 'node:crypto';
import { located, TailraceError } from '../base/errors.ts';
import { parseExpression, parseProjection } from '../table/expression/parsing/parse.ts';
import { parseZone } from '../table/expression/time/zone.ts';
import { parseRoutePattern, type Route, ROUTE_MODES, routeTo } from '../replication/routing/route.ts';
import type { Rules, TransformRule } from '../replication/routing/rules.ts';
import { parsePatterns } from '../table/table-pattern.ts';
import { anyText, oneOf, type Parse, someText } from './values.ts';
import type { YamlSection } from './yaml-section.ts';

/** Reads the `route` and `transform` blocks, and the keys of other blocks that bear on them. It has no functions yet. */
export function readRules(root: YamlSection, source: YamlSection, pipeline: YamlSection): Rules {
  const precision = pipeline.optional('transform.decimal.precision.mode', oneOf('UP_TO_19', 'UP_TO_38'));
  return {
    transforms: root.sections('transform').map(readTransform),
    routes: root.sections('route').map(readRoute),
    routeMode: pipeline.optional('route-mode', oneOf(...ROUTE_MODES)) ?? 'ALL_MATCH',
    hasOpTs: source.list('metadata.list', oneOf('op_ts'))?.includes('op_ts') ?? false,
    expressions: {
      zone:
        pipeline.optional('local-time-zone', parseZone) ??
        Intl.DateTimeFormat().resolvedOptions().timeZone ??
        'UTC',
      maxDecimalDigits: precision === 'UP_TO_38' ? 38 : 19,
      functions: new Map(),
    },
  };
}

function readRoute(rule: YamlSection): Route {
  rule.optional('description', anyText);
  const pattern = rule.required('source-table', (text, name) =>
    parseRoutePattern(someText(text, name), name),
  );
  const symbol = rule.optional('replace-symbol', someText);
  const targetOf = rule.required('sink-table', (text, name) => routeTo(text, name, pattern, symbol));
  rule.settleOthers();
  return { where: rule.placeOf(), targetOf };
}

function readTransform(rule: YamlSection): TransformRule {
  /** A blank value is none. */
  const given = <T>(key: string, parse: Parse<T>): { text: string; value: T } | undefined =>
    rule.optional(key, (text, name) =>
      text.trim() === '' ? undefined : { text: text.trim(), value: parse(text, name) },
    );
  const sql =
    <T>(parse: (text: string) => T) =>
    (text: string, name: string): T => {
      try {
        return parse(text);
      } catch (error) {
        throw located(name, error);
      }
    };
  rule.optional('description', anyText);
  const tables = rule.required('source-table', (text, name) =>
    parsePatterns(text, name, ['database', 'table'], true),
  );
  const [projection, filter] = [
    given('projection', sql(parseProjection)),
    given('filter', sql(parseExpression)),
  ];
  const [primaryKeys, partitionKeys] = ['primary-keys', 'partition-keys'].map((key) => readNames(rule, key));
  const delimiter = rule.optional('table-options.delimiter', anyText) || ',';
  const options = given('table-options', (text, name) => parseTableOptions(text, name, delimiter))?.value;
  const softDeletes = given('converter-after-transform', oneOf('SOFT_DELETE')) !== undefined;
  rule.settleOthers();
  const projects = projection?.value.some(({ kind }) => kind !== 'all');
  const deciding = [projects && projection?.text, filter?.text, primaryKeys, softDeletes].map(
    (it) => it || null,
  );
  return {
    where: rule.placeOf(),
    tables,
    projection: projection?.value ?? [{ kind: 'all' }],
    filter: filter?.value,
    digest: deciding.some(Boolean)
      ? createHash('sha256').update(JSON.stringify(deciding)).digest('base64')
      : '',
    primaryKeys,
    partitionKeys,
    options,
    softDeletes,
  };
}

function readNames(rule: YamlSection, key: string): string[] | undefined {
  const names = rule.list(key, (text, name) =>
    someText(text, name)
      .trim()
      .replace(/^`(.+)`$/, '$1'),
  );
  if (names && new Set(names.map((name) => name.toLowerCase())).size < names.length)
    throw rule.error(key, `transform.${key} names a column twice. Give each once.`);
  return names?.length ? names : undefined;
}

function parseTableOptions(text: string, name: string, delimiter: string): Map<string, string> {
  const pairs = text.split(delimiter).filter((pair) => pair.trim() !== '');
  return new Map(
    pairs.map((pair, index) => {
      const [, key, value] = /^([^=]*[^=\s][^=]*)=(.*)$/s.exec(pair) ?? [];
      if (key !== undefined) return [key.trim(), value!.trim()];
      throw new TailraceError(
        'config',
        `${name}: entry ${index + 1} is not key=value. If a value has "${delimiter}" in it, choose another table-options.delimiter.`,
      );
    }),
  );
}

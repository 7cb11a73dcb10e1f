import { refusal } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { type Route, targetsOf } from '../cdc/routing/route.ts';
import { displayName, tableId, type TableName, tableNameOf } from '../cdc/schema.ts';
import type { NamePattern } from '../cdc/table-pattern.ts';
import { isSelected } from '../connectors/mysql/catalog/selection.ts';
import { upgradePosition } from '../connectors/mysql/read/position.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import type { PipelinePosition } from './routed-reader.ts';

/** The Paimon tables that a table of MySQL goes to. */
export function routedTo({ rules }: Pipeline, source: TableName): TableName[] {
  return targetsOf(source, rules.routes, rules.routeMode);
}

/** Whether a table of the warehouse is this pipeline's to keep equal, also if MySQL no longer has what filled it. */
export function isOwnTable(
  pipeline: Pipeline,
  position: PipelinePosition | undefined,
  name: TableName,
): boolean {
  const target = position?.routing?.targets.get(tableId(name));

  const feeds = (source: TableName): boolean =>
    isSelected(pipeline.source.capture, source) &&
    routedTo(pipeline, source).some((it) => tableId(it) === tableId(name));
  if (!target) return feeds(name);
  if (target.sole !== undefined) return feeds(tableNameOf(target.sole));
  // A merged table that has lost its tables in no other way has had them dropped.
  const known = [...target.members, ...target.left, ...target.strangers];
  return known.length === 0 || known.map(tableNameOf).some(feeds);
}

/**
 * The Paimon tables that the names of `--table` stand for. A name is that of a selected table of MySQL, which stands
 * for all that it goes to, or of a table in Paimon.
 */
export function tablesNamed(
  names: readonly string[],
  pipeline: Pipeline,
  inMySql: readonly TableName[],
  inPaimon: readonly TableName[],
): TableName[] {
  const meanings = [
    ...inMySql.flatMap((source) =>
      routedTo(pipeline, source).flatMap((target) => [source, target].map((it) => ({ it, target }))),
    ),
    ...inPaimon.map((target) => ({ it: target, target })),
  ].map(({ it, target }) => ({ name: displayName(it), target }));
  return names.flatMap((name) => {
    const targets = meanings.filter((meaning) => meaning.name === name).map(({ target }) => target);
    if (targets.length > 0) return targets;
    const meant = nearest(name, new Set(meanings.map((meaning) => meaning.name)));
    throw refusal(
      `--table ${name} names no table of this pipeline. Give database.table, as it is called in MySQL or in Paimon.` +
        (meant ? ` The nearest is ${meant}.` : ''),
    );
  });
}

/** The pipeline and its position as they would be if it had only ever filled these Paimon tables. */
export function narrowedTo(
  tables: readonly TableName[],
  pipeline: Pipeline,
  position: PipelinePosition | undefined,
): { pipeline: Pipeline; position: PipelinePosition | undefined } {
  const ids = new Set(tables.map(tableId));
  const isChosen = (target: TableName): boolean => ids.has(tableId(target));
  const isNeeded = (source: TableName): boolean => routedTo(pipeline, source).some(isChosen);
  const others: NamePattern = {
    text: '--table',
    literal: undefined,
    matches: (database, table) => !isNeeded({ database, table }),
  };
  const routes = pipeline.rules.routes.map((route): Route => ({
    ...route,
    targetOf(source) {
      const target = route.targetOf(source);
      return target && isChosen(target) ? target : undefined;
    },
  }));
  const { source, rules } = pipeline;
  const capture = { ...source.capture, exclude: [...source.capture.exclude, others] };
  return {
    pipeline: { ...pipeline, source: { ...source, capture }, rules: { ...rules, routes } },
    position: position && narrowedPosition(position, isNeeded, isChosen),
  };
}

/** The source and the router would take the other tables for ones that the file has lost, and act on that. */
function narrowedPosition(
  saved: PipelinePosition,
  isNeeded: (source: TableName) => boolean,
  isChosen: (target: TableName) => boolean,
): PipelinePosition {
  const { routing } = saved;
  const position = upgradePosition(saved);
  const { tables, waiting, snapshot } = position;
  return {
    ...position,
    tables: tables.filter(isNeeded),
    waiting: waiting.filter(({ name }) => isNeeded(name)),
    snapshot: snapshot && { ...snapshot, remaining: snapshot.remaining.filter(isNeeded) },
    routing: routing && {
      ...routing,
      targets: new Map([...routing.targets].filter(([id]) => isChosen(tableNameOf(id)))),
    },
  };
}

import { isDeepStrictEqual } from 'node:util';
import type { ColumnDefinition, TableDefinition } from './definition.ts';

/** Whether the server describes a table as the catalog has it, as far as both can tell and it bears on the rows. */
export function agrees(ours: TableDefinition, server: TableDefinition): boolean {
  // A table map has no collations, display widths or directions. A definition without a collation has no `filledBy`.
  const isFromMap = ours.columns.some(({ collation }) => collation === '');
  const marksGenerated = !isFromMap && ours.collation !== undefined;
  const partsOf = (column: ColumnDefinition): unknown[] => [
    [
      column.name,
      column.kind,
      column.size,
      column.scale,
      column.nullable,
      column.charset,
      column.members.length,
    ],
    column.kind === 'integer' && column.unsigned,
    !isFromMap && [column.collation, column.hasDisplayWidth],
    marksGenerated && column.filledBy,
  ];
  const outline = ({ columns, key, engine }: TableDefinition): unknown[] => [
    columns.map(partsOf),
    key.map(({ column, descending }) => [column, !isFromMap && descending]),
    engine,
  ];
  return (
    isDeepStrictEqual(outline(ours), outline(server)) &&
    ours.columns.every((column, index) => hasSameLabels(column, server.columns[index]!))
  );
}

/** A label that the server could not report matches any label. */
function hasSameLabels(ours: ColumnDefinition, server: ColumnDefinition): boolean {
  return ours.members.every((label, number) => {
    const other = server.members[number];
    return label === other || label === null || other === null;
  });
}

/** For two definitions that agree. */
export function hasSameZoneExpressions(ours: TableDefinition, server: TableDefinition): boolean {
  return ours.columns.every(
    (column, index) => column.zoneExpression === server.columns[index]!.zoneExpression,
  );
}

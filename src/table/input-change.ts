// What every sink of changes takes, so that any source of changes fits any of them.

/** A change that says what it is. `before` needs only the key, and in an update only if that may change. */
export type TaggedChange<Row> =
  | {
      readonly op: 'snapshot' | 'insert' | 'update' | 'upsert';
      readonly before?: Partial<Row> | null;
      readonly after: Row;
    }
  | { readonly op: 'delete'; readonly before: Partial<Row>; readonly after?: null };

/** An insertion or upsert has only `after`, a deletion only `before`, and an update both. */
export interface RowPair<Row> {
  readonly before: Row | null;
  readonly after: Row | null;
}

/**
 * A row whose fields the compiler does not know, so that only the sink can check them. TypeScript lets no type that
 * has known fields pass for this one, whose only field is optional.
 */
export interface UntypedRow {
  readonly [Symbol.toStringTag]?: never;
}

export type SinkChange<Row> = TaggedChange<Row> | RowPair<Row> | RowPair<UntypedRow>;

/** What a change does to a table. An `upsert` may replace a row whose old values it does not tell. */
export type Effect =
  | { readonly kind: 'insert'; readonly after: unknown }
  | { readonly kind: 'upsert'; readonly after: unknown }
  | { readonly kind: 'update'; readonly before: unknown; readonly after: unknown }
  | { readonly kind: 'delete'; readonly before: unknown }
  | { readonly kind: 'truncate' };

/** For a record that is no change, it returns the end of a sentence about that record. The sink checks the rows. */
export function effectOf(change: unknown): Effect | string {
  const { op, before, after } = (change ?? {}) as { op?: unknown; before?: unknown; after?: unknown };
  const [hasBefore, hasAfter] = [before, after].map((row) => row !== undefined && row !== null);
  if (op === 'truncate' && !hasBefore && !hasAfter) return { kind: 'truncate' };
  if (op === 'delete' && hasAfter)
    return "has the op 'delete' and a row in after. Set after to null, or give another op";
  const isTagged = ['snapshot', 'insert', 'update', 'upsert'].includes(op as string);
  if (isTagged && !hasAfter)
    return `has the op '${op as string}' and no row in after. Give the row, or the op 'delete'`;
  // A field that is merely absent may be misspelt, which must not delete a row.
  if (hasBefore && !hasAfter && (op === 'delete' || after === null)) return { kind: 'delete', before };
  if (!hasAfter || (before === undefined && !isTagged))
    return 'is no change. With changes: true, give { before, after }, of which one may be null. For plain rows, leave that option out';
  if (op === 'snapshot' || op === 'insert') return { kind: 'insert', after };
  if (hasBefore) return { kind: 'update', before, after };
  return { kind: isTagged ? 'upsert' : 'insert', after };
}

/** Debezium gives a geometry as `{ wkb, srid }`. MySQL stores the same as the SRID and then those bytes. */
export function geometryBytes(value: unknown): Buffer | undefined {
  const { wkb, srid } = (value ?? {}) as { wkb?: unknown; srid?: unknown };
  const id = srid ?? 0;
  if (!(wkb instanceof Uint8Array) || typeof id !== 'number' || id >>> 0 !== id) return undefined;
  const bytes = Buffer.concat([Buffer.alloc(4), wkb]);
  bytes.writeUInt32LE(id);
  return bytes;
}

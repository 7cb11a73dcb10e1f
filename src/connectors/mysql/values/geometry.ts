import { type Cursor, malformed } from '../wire/cursor.ts';

const TYPES = ['', 'Point', 'LineString', 'Polygon', 'MultiPoint', 'MultiLineString', 'MultiPolygon'];
const COLLECTION = 7;
const MAX_DEPTH = 500;

interface Shape {
  readonly type: string;
  readonly coordinates?: unknown;
  readonly geometries?: Shape[];
}

/** Flink CDC's text for a spatial value, from MySQL's stored form: an SRID, then little-endian WKB. */
export function printGeometry(cursor: Cursor): string {
  // A NOT NULL column that was given no value holds no bytes.
  if (cursor.remaining === 0) return '';
  const srid = cursor.uint(4);
  const { type, ...content } = readShape(cursor, 0);
  return JSON.stringify({ ...content, type, srid });
}

function readShape(cursor: Cursor, depth: number): Shape {
  const [littleEndian, code] = [cursor.u8(), cursor.uint(4)];
  if (littleEndian !== 1 || code < 1 || code > COLLECTION)
    throw malformed(`A geometry of type ${code} cannot be read`);
  if (depth > MAX_DEPTH) throw malformed(`A geometry is nested over ${MAX_DEPTH} levels deep`);
  const many = <T>(readOne: () => T): T[] => {
    const items: T[] = [];
    for (let count = cursor.uint(4); count > 0; count--) items.push(readOne());
    return items;
  };
  const point = (): number[] => [
    cursor.bytes.readDoubleLE(cursor.skip(8)),
    cursor.bytes.readDoubleLE(cursor.skip(8)),
  ];
  const part = (): Shape => readShape(cursor, depth + 1);

  if (code === COLLECTION) return { type: 'GeometryCollection', geometries: many(part) };
  const simple = [point, () => many(point), () => many(() => many(point))][code - 1];
  return {
    type: TYPES[code]!,
    coordinates: simple ? simple() : many(part).map((shape) => shape.coordinates),
  };
}

import { ByteWriter } from '../../../base/byte-writer.ts';
import { geometryBytes } from '../../../table/input-change.ts';

/** In the order of their codes in WKB, from 1. */
const TYPES = ['Point', 'LineString', 'Polygon', 'MultiPoint', 'MultiLineString', 'MultiPolygon'];
const COLLECTION = 7;
const LITTLE_ENDIAN = 1;

interface Shape {
  readonly type?: unknown;
  readonly coordinates?: unknown;
  readonly geometries?: unknown;
  readonly srid?: unknown;
}

/** MySQL's stored form of a spatial value: from those bytes, Debezium's `{ wkb, srid }`, or the text of `mysql.changes`. */
export function storedGeometry(value: unknown): Buffer | undefined {
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (typeof value !== 'string') return geometryBytes(value);
  try {
    const shape = JSON.parse(value) as Shape;
    const wkb = new ByteWriter(0);
    writeShape(wkb, shape);
    // GeoJSON without this field means WGS 84, and a guess would mislabel the coordinates.
    if (shape.srid === undefined) return undefined;
    return geometryBytes({ wkb: wkb.view(), srid: shape.srid });
  } catch {
    return undefined;
  }
}

/** Throws if it is no shape in two dimensions. */
function writeShape(wkb: ByteWriter, { type, coordinates, geometries }: Shape): void {
  const code = type === 'GeometryCollection' ? COLLECTION : TYPES.indexOf(type as string) + 1;
  const many = (items: unknown, writeOne: (item: unknown) => void): void => {
    if (!Array.isArray(items)) throw new TypeError('No list');
    wkb.int32(items.length);
    items.forEach(writeOne);
  };
  const point = (pair: unknown): void => {
    if (!Array.isArray(pair) || pair.length !== 2 || !pair.every(Number.isFinite))
      throw new TypeError('No point');
    for (const coordinate of pair as number[]) {
      wkb.reserve(8);
      wkb.length = wkb.bytes.writeDoubleLE(coordinate, wkb.length);
    }
  };
  const line = (points: unknown): void => many(points, point);

  if (code === 0) throw new TypeError('No type');
  wkb.byte(LITTLE_ENDIAN);
  wkb.int32(code);
  if (code === COLLECTION) many(geometries, (shape) => writeShape(wkb, shape as Shape));
  else if (type === 'Point') point(coordinates);
  else if (type === 'LineString') line(coordinates);
  else if (type === 'Polygon') many(coordinates, line);
  else many(coordinates, (part) => writeShape(wkb, { type: TYPES[code - 4], coordinates: part }));
}

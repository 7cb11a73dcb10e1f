import { setImmediate } from 'node:timers/promises';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import { ColumnVector, type RawValue } from '../../../cdc/column-vector.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { timestampPrecision } from '../../../cdc/types.ts';
import { nanosPerUnit } from '../../../cdc/value-text.ts';
import type { Step } from '../commit/messages.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import { KIND_FIELD, type SchemaFile, SEQUENCE_FIELD, type Snapshot } from '../format/metadata.ts';
import { dataKey, type TableFolder } from '../format/table-folder.ts';
import { ParquetColumns } from '../read/parquet-columns.ts';
import { decodeStoredRow, fromBigEndian, type Value } from '../read/values.ts';
import { targetOf } from '../table-schema.ts';
import { type Block, underSchema } from './block.ts';
import { BucketRuns } from './spool.ts';

/**
 * The data files that a table has after a snapshot and then some steps. The snapshot may have the first of those
 * steps already: a row that is there twice has one sequence number, and counts once.
 */
export async function storedRuns(
  folder: TableFolder,
  target: TargetSchema,
  snapshot: () => Promise<Snapshot | undefined>,
  steps: readonly Step[],
): Promise<BucketRuns> {
  const restart = steps.findLastIndex(({ kind }) => kind !== 'write');
  const files = new Map<string, [ManifestEntry, SchemaFile | undefined]>();
  const base = restart < 0 ? await snapshot() : undefined;
  for (const entry of base ? await folder.liveFiles(base) : []) files.set(dataKey(entry), [entry, undefined]);
  for (const step of steps.slice(restart + 1)) {
    if (step.kind === 'write') for (const entry of step.data) files.set(dataKey(entry), [entry, step.schema]);
  }

  const runs = new BucketRuns();
  const keyTypes = target.primaryKey.map((index) => target.columns[index]!.type);
  for (const [key, [{ _BUCKET, _FILE }, schema]] of files) {
    runs.add(_BUCKET, {
      firstKey: decodeStoredRow(_FILE._MIN_KEY, keyTypes).map((value, index) =>
        rawKey(value, keyTypes[index]!),
      ),
      async load() {
        const written = targetOf(target, schema ?? (await folder.schema(Number(_FILE._SCHEMA_ID))));
        const block = await folder.load(key, (bytes) => readBlock(bytes, Number(_FILE._ROW_COUNT), written));
        return { ...block, rows: underSchema(block.rows, written, target) };
      },
    });
  }
  return runs;
}

function rawKey(value: Value, type: ColumnType): RawValue {
  const precision = timestampPrecision(type);
  if (precision !== undefined) return (value as bigint) / nanosPerUnit(precision);
  if (typeof value === 'string' || value instanceof Uint8Array) return Buffer.from(value as Uint8Array);
  return typeof value === 'bigint' ? value : Number(value);
}

async function readBlock(bytes: Buffer, length: number, schema: TargetSchema): Promise<Block> {
  const file = new ParquetColumns(bytes, length, 'as bytes');
  const rows = new ChangeBatch(schema, length);
  const sequences = new ColumnVector({ name: 'BIGINT' }, length);
  const names = [SEQUENCE_FIELD, KIND_FIELD, ...schema.columns].map(({ name }) => name);
  for (const [index, vector] of [sequences, rows.kinds, ...rows.columns].entries()) {
    for (const piece of await file.read(names[index]!)) fill(vector, piece);
    // Decoding takes long, and the other tables wait meanwhile.
    await setImmediate();
  }
  const { words } = sequences;
  const numbers = new Float64Array(length).map(
    (_, row) => words[2 * row + 1]! * 2 ** 32 + (words[2 * row]! >>> 0),
  );
  return { rows, sequences: numbers };
}

const LONG = new BigInt64Array(1);
const LONG_WORDS = new Int32Array(LONG.buffer);

function fill(vector: ColumnVector, values: ArrayLike<Value | undefined>): void {
  const { layout } = vector;
  for (let row = 0; row < values.length; row++) {
    const value = values[row] ?? null;
    if (value === null) vector.pushNull();
    else if (layout === 'int32') vector.pushWord(Number(value));
    else if (layout === 'bytes') pushBytes(vector, value as Uint8Array | Uint8Array[]);
    else if (value instanceof Uint8Array) vector.push(fromBigEndian(value));
    else if (layout !== 'int64') vector.push(value as number);
    else if (typeof value === 'number') vector.pushInteger(value);
    else {
      LONG[0] = value as bigint;
      vector.pushWords(LONG_WORDS[0]!, LONG_WORDS[1]!);
    }
  }
}

function pushBytes(vector: ColumnVector, value: Uint8Array | Uint8Array[]): void {
  if (!Array.isArray(value)) return vector.pushBytes(value, 0, value.length);
  for (const element of value) {
    vector.data.int32(element.length);
    vector.data.append(element);
  }
  vector.endBytes();
}

import { refusal } from '../../base/errors.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { ChangeBatch } from '../../table/change-batch.ts';
import { resized } from '../../table/runs/block.ts';
import type { TableName } from '../../table/schema.ts';
import type { TargetSchema } from '../../table/target-schema.ts';
import { DataFiles } from './files/data-files.ts';
import { DeletedRows } from './files/delete-files.ts';
import { currentSnapshot, type Metadata, type Snapshot, snapshotOf } from './format/metadata.ts';
import { TableFolder } from './format/table-folder.ts';
import { shapeOf, targetOf } from './table-schema.ts';

const BATCH_BYTES = 2 ** 17;

export interface Tag {
  readonly name: string;
  readonly snapshot: Snapshot;
  /** Infinity if it never does. */
  readonly expiresMs: number;
}

/** Reads a table as it is now, or as a chosen snapshot has it, with the columns of that time. */
export class TableReader {
  readonly target: TargetSchema;
  readonly folder: TableFolder;
  readonly snapshot: Snapshot | undefined;

  constructor(
    name: TableName,
    store: ObjectStore,
    readonly metadata: Metadata,
    chosen?: Snapshot,
  ) {
    const schema = metadata.schemas.find((it) => it['schema-id'] === chosen?.['schema-id']);
    const shape = shapeOf(metadata, schema);
    // The files of an earlier snapshot may be sorted by an earlier key.
    this.target = targetOf(name, chosen ? { ...shape, key: [] } : shape);
    this.folder = new TableFolder(store, metadata.location);
    this.snapshot = chosen ?? currentSnapshot(metadata);
  }

  /** The present rows of a table with a key come in its order. */
  async *rows(): AsyncGenerator<ChangeBatch, void> {
    const { folder, target } = this;
    const contents = await folder.contentsOf(this.snapshot, this.metadata);
    const deleted = await new DeletedRows().read(folder, contents);
    const reader = new DataFiles(folder, target);
    const files = contents.data
      .toSorted((a, b) => Number(a.sequence_number! - b.sequence_number!))
      .map(({ data_file: file }) => [file, deleted.get(file.file_path)] as const);
    for await (const { rows } of resized(reader.rowsOf(files), BATCH_BYTES)) yield rows;
  }
}

/** With the oldest snapshot first. */
export function tagsOf(metadata: Metadata): Tag[] {
  return Object.entries(metadata.refs ?? {})
    .filter(([, { type }]) => type === 'tag')
    .map(([name, ref]) => {
      const snapshot = snapshotOf(metadata, ref['snapshot-id'])!;
      return {
        name,
        snapshot,
        expiresMs: snapshot['timestamp-ms'] + Number(ref['max-ref-age-ms'] ?? Infinity),
      };
    })
    .sort((a, b) => a.snapshot['sequence-number'] - b.snapshot['sequence-number']);
}

/** `number` is the snapshot's sequence number, or its id. */
export function requireSnapshot({ snapshots = [], location }: Metadata, number: number): Snapshot {
  const snapshot = snapshots.find((it) => it['sequence-number'] === number || it['snapshot-id'] === number);
  if (snapshot) return snapshot;
  const numbers = snapshots.map((it) => it['sequence-number']).sort((a, b) => a - b);
  const remedy =
    numbers.length > 0
      ? `Choose a sequence number from ${numbers[0]} to ${numbers.at(-1)}.`
      : 'It has none yet.';
  throw refusal(`The table at ${location} has no snapshot ${number}. ${remedy}`);
}

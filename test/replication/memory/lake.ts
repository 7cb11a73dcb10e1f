import { TailraceError } from '../../../src/base/errors.ts';
import type { StagedTable, StoredSchema, TableReceipt } from '../../../src/replication/contracts/staged.ts';
import type { TagCause } from '../../../src/replication/evolution/loss.ts';
import type { RawValue } from '../../../src/table/column-vector.ts';
import { tableId, type TableName } from '../../../src/table/schema.ts';
import type { TargetSchema } from '../../../src/table/target-schema.ts';

export interface Schema extends StoredSchema {
  readonly target: TargetSchema;
}

/** A block of rows. That of a data file is sorted. */
export interface File {
  readonly key: string;
  readonly bucket: number;
  readonly firstKey: readonly RawValue[];
  readonly lastSequence: number;
}

export interface Table {
  readonly schemas: Schema[];
  snapshot: { readonly id: number; readonly files: readonly File[] } | undefined;
  readonly changelog: File[];
  readonly tags: TagCause[];
  /** Of its last commit. */
  token: string | undefined;
}

export const folderOf = ({ database, table }: TableName) => `${database}.${table}`;

/** Tables that outlive every process. A commit to one of them is atomic. */
export class MemoryLake {
  readonly objects = new Map<string, Uint8Array>();
  /** By `tableId`. */
  readonly tables = new Map<string, Table>();
  readonly #applied = new Set<string>();

  /** Does nothing the second time. */
  commit(token: string, staged: StagedTable<Schema, File>): void {
    const { name, steps, obsolete } = staged;
    const id = tableId(name);
    if (this.#applied.has(token + id)) return;
    this.#applied.add(token + id);
    for (const step of steps) {
      if (step.kind === 'write' && !this.tables.has(id))
        this.tables.set(id, { schemas: [], snapshot: undefined, changelog: [], tags: [], token });
      const table = this.tables.get(id)!;
      if (step.kind === 'drop') this.tables.delete(id);
      else if (step.kind === 'tag') table.tags.push(step.cause);
      else {
        const files = step.kind === 'write' ? [...(table.snapshot?.files ?? []), ...step.data] : [];
        table.snapshot = { id: (table.snapshot?.id ?? 0) + 1, files };
        if (step.kind === 'empty') continue;
        this.#requireFiles(name, [...step.data, ...step.changelog]);
        if (step.schema.id >= table.schemas.length) table.schemas[step.schema.id] = step.schema;
        table.changelog.push(...step.changelog);
      }
    }
    if (this.tables.has(id) && marksTable(staged)) this.tables.get(id)!.token = token;
    for (const key of obsolete) this.objects.delete(`${folderOf(name)}/${key}`);
  }

  /** Whether the table is as a state has left it. `pending` are the tokens of commits that it may have made since. */
  isAsLeft(
    name: TableName,
    receipt: TableReceipt<Schema, File> | undefined,
    pending: readonly string[],
  ): boolean {
    const token = this.tables.get(tableId(name))?.token;
    return token === receipt?.lastCommit?.token || pending.includes(token!);
  }

  #requireFiles(name: TableName, files: readonly File[]): void {
    const missing = files.find(({ key }) => !this.objects.has(`${folderOf(name)}/${key}`));
    if (missing) throw new TailraceError('state', `the staged file ${missing.key} is missing.`);
  }
}

export const marksTable = ({ steps, adopts }: StagedTable<Schema, File>): boolean =>
  steps.length > 0 || adopts !== undefined;

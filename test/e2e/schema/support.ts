import fs from 'node:fs';
import path from 'node:path';
import type { Settings } from '../../support/pipeline.ts';
import { tempFolder } from '../../support/workspace.ts';

export const TWO_ROWS = `CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(5)); INSERT INTO t VALUES (1, 10, 'x'), (2, 20, 'y');`;

export const behaving = (behavior: string, more: Settings = {}): Settings => ({
  ...more,
  pipeline: { 'schema.change.behavior': behavior },
});

export const EVOLVE = behaving('evolve');

export const schemaFiles = (tableDir: string) =>
  fs.readdirSync(path.join(tableDir, 'schema')).filter((name) => name.startsWith('schema-'));

/** How many files a resync has put aside. */
export const spooled = (tableDir: string) =>
  fs.existsSync(path.join(tableDir, 'resync')) ? fs.readdirSync(path.join(tableDir, 'resync')).length : 0;

/** Adds a column as another engine would. */
export function addInPaimon(tableDir: string, name: string, type: string) {
  const id = schemaFiles(tableDir).length;
  const schema = JSON.parse(fs.readFileSync(path.join(tableDir, `schema/schema-${id - 1}`), 'utf8'));
  const fields = [...schema.fields, { id: ++schema.highestFieldId, name, type }];
  fs.writeFileSync(path.join(tableDir, `schema/schema-${id}`), JSON.stringify({ ...schema, id, fields }));
}

/** Returns a function that puts the folder back as it is now. */
export function remember(folder: string) {
  const saved = tempFolder();
  fs.cpSync(folder, saved, { recursive: true });
  return () => {
    fs.rmSync(folder, { recursive: true });
    fs.cpSync(saved, folder, { recursive: true });
  };
}

/** Whether the last checkpoint has no table that is being copied. */
export function allComplete(warehouse: string) {
  const file = path.join(warehouse, '.tailrace/copy.json');
  return fs.existsSync(file) && !fs.readFileSync(file, 'utf8').includes('"complete": false');
}

/** Which snapshot of each table belongs to the last checkpoint. */
export function momentOf(warehouse: string) {
  const file = path.join(warehouse, '.tailrace/copy.json');
  const { tables } = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')) : { tables: [] };
  return Object.fromEntries(tables.map((it: { table: string }) => [it.table, it])) as Record<
    string,
    { snapshot: number | null; complete: boolean } | undefined
  >;
}

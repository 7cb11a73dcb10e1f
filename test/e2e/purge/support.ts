import fs from 'node:fs';
import path from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect } from 'vitest';
import { decodeAvro } from '../../../src/formats/avro.ts';
import { LocalStore } from '../../../src/storage/local-store.ts';
import type { ObjectStore } from '../../../src/storage/object-store.ts';
import { numbers } from '../../support/pipeline.ts';
import { tempFolder } from '../../support/workspace.ts';

/** It sorts first and is short, so that statistics have it whole. */
export const ERASED = '!erased';

/** The rows of orders are stored in the state, because of its foreign key. */
export const TABLES = `
  CREATE TABLE people (email VARCHAR(40) PRIMARY KEY, city VARCHAR(20) NOT NULL, note TEXT, phone TEXT);
  CREATE TABLE orders (id INT PRIMARY KEY, email VARCHAR(40), FOREIGN KEY (email) REFERENCES people (email) ON DELETE CASCADE);
  CREATE TABLE drafts (id INT PRIMARY KEY, text TEXT);
  INSERT INTO people SELECT CONCAT('p', n), 'Oslo', 'kept', NULL FROM ${numbers(200)};
  INSERT INTO people VALUES ('${ERASED}@a', '${ERASED} city', '', NULL), ('q', 'Oslo', '${ERASED} note', '${ERASED} phone');
  INSERT INTO orders SELECT n, CONCAT('p', n) FROM ${numbers(200)};
  INSERT INTO orders VALUES (0, '${ERASED}@a');
  INSERT INTO drafts VALUES (1, '${ERASED} draft')`;

/** Each statement removes the value in another way. */
export const ERASURES = `
  DELETE FROM people WHERE email = '${ERASED}@a'; UPDATE people SET note = 'new' WHERE email = 'q';
  ALTER TABLE people DROP phone; TRUNCATE drafts`;

/** The files and folders that have the value in their names or, once they are decoded, in any part. */
export async function holdersIn(...places: (string | ObjectStore)[]) {
  const [copy, duckdb] = [
    path.join(tempFolder(), 'copy.parquet'),
    await (await DuckDBInstance.create()).connect(),
  ];
  const holders: string[] = [];
  for (const place of places) {
    const store = typeof place === 'string' ? new LocalStore(place) : place;
    if (typeof place === 'string')
      holders.push(
        ...fs
          .readdirSync(place, { recursive: true, encoding: 'utf8' })
          .filter((name) => name.includes(ERASED)),
      );
    for (const { key } of await store.objects()) {
      const bytes = (await store.read(key)) ?? Buffer.alloc(0);
      let decoded = '';
      if (bytes.toString('latin1', 0, 3) === 'Obj')
        decoded = JSON.stringify(decodeAvro(bytes, Error), (_, value) =>
          value?.type === 'Buffer' ? Buffer.from(value).toString() : typeof value === 'bigint' ? 0 : value,
        );
      if (bytes.toString('latin1', 0, 4) === 'PAR1') {
        fs.writeFileSync(copy, bytes);
        decoded = JSON.stringify((await duckdb.runAndReadAll('FROM read_parquet($1)', [copy])).getRowsJson());
      }
      if (bytes.includes(ERASED) || decoded.includes(ERASED)) holders.push(store.locate(key));
    }
  }
  duckdb.closeSync();
  return holders;
}

interface Lake {
  sql(statements: string): Promise<unknown>;
  start(flags?: string[]): {
    kill(signal: 'SIGTERM'): Promise<{ stderr: string }>;
    waitFor(what: string, condition: () => unknown): Promise<unknown>;
  };
  rows(table: string): Promise<object[]>;
  purge(code: number): Promise<string>;
}

/** Erases and purges while the pipeline runs, and while its rows keep changing. */
export async function purgeBesideRun(lake: Lake, rounds: number) {
  const run = lake.start(['--checkpoint-interval', '30ms']);
  await lake.sql(`${ERASURES}; INSERT INTO drafts VALUES (2, 'last')`);
  await run.waitFor('the erasures are published', async () =>
    JSON.stringify(await lake.rows('drafts')).includes('last'),
  );
  let isChanging = true;
  const changes = (async () => {
    for (let round = 0; isChanging; round++)
      await lake.sql(`UPDATE people SET note = '${round}' WHERE email = 'p${round % 200}'; DO SLEEP(0.005);
        DELETE FROM orders WHERE id = ${round % 300}; INSERT INTO orders VALUES (${round % 300}, 'q')`);
  })();
  try {
    for (let round = 0; round < rounds; round++) expect(await lake.purge(0)).toContain('Purged 3 tables');
  } finally {
    isChanging = false;
    await changes;
    expect.soft((await run.kill('SIGTERM')).stderr).not.toMatch(/warning|error|Retry|halted/);
  }
}

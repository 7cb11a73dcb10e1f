import { TailraceError } from '../../base/errors.ts';
import { displayName, type TableName } from '../../table/schema.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { openStore, type S3Options } from '../../storage/open-store.ts';
import { DATABASE_SUFFIX, TableFolder } from './format/table-folder.ts';

const MAX_NAME_BYTES = 255 - DATABASE_SUFFIX.length;

/** Finds tables by their names. */
export interface Catalog {
  /** The folder above all tables, if they have one. */
  readonly store?: ObjectStore;
  folderOf(name: TableName): TableFolder;
}

/** Paimon's filesystem catalog: a folder for each database, and in it one for each table. */
export class Warehouse implements Catalog {
  readonly store: ObjectStore;

  constructor(location: string, s3?: S3Options) {
    if (typeof location !== 'string' || location.trim() === '') {
      throw new TailraceError(
        'config',
        'The Paimon sink needs a warehouse. Give a folder, or s3://bucket/folder.',
      );
    }
    this.store = openStore(location, s3);
  }

  folderOf(name: TableName): TableFolder {
    // Other engines find a table by its plain name, so a name that is no file name cannot be escaped.
    for (const part of [name.database, name.table]) {
      if (/^\.{0,2}$|[/\\\0]/.test(part) || Buffer.byteLength(part) > MAX_NAME_BYTES) {
        throw new TailraceError(
          'config',
          `${displayName(name)} cannot be a Paimon table, because "${part}" cannot be the name of a folder ` +
            'in the warehouse. Rename it, or leave it out of the pipeline.',
        );
      }
    }
    return new TableFolder(this.store.under(`${name.database}${DATABASE_SUFFIX}/${name.table}`));
  }
}

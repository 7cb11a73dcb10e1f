import path from 'node:path';
import { TailraceError, unsupported } from '../../base/errors.ts';
import { displayName, type TableName } from '../../cdc/schema.ts';
import { LocalStore } from '../../storage/local-store.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { TableFolder } from './format/table-folder.ts';

export const DATABASE_SUFFIX = '.db';
const MAX_NAME_BYTES = 255 - DATABASE_SUFFIX.length;

/** Paimon's filesystem catalog: a folder for each database, and in it one for each table. */
export class Warehouse {
  readonly root: string;

  constructor(location: string) {
    if (typeof location !== 'string' || location.trim() === '') {
      throw new TailraceError('config', 'The Paimon sink needs a warehouse. Give a folder.');
    }
    if (/^[a-z][a-z\d]+:\/\//i.test(location) && !/^file:\/\/\//i.test(location)) {
      throw unsupported(`A warehouse at ${location}`, 'Give a local folder.');
    }
    this.root = path.resolve(location.replace(/^file:(?=\/)/i, ''));
  }

  get store(): ObjectStore {
    return new LocalStore(this.root);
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

import type { Logger } from '../../../base/log.ts';
import type { TableProperties } from '../options.ts';
import type { Owner } from './history.ts';

/** The job that commits, with the table options that it asks for. */
export interface Author extends Owner {
  readonly commitUser: string;
  readonly properties: TableProperties;
  readonly log: Logger;
}

import type { S3Options } from '../../storage/open-store.ts';
import type { PartitionKeys } from './partition-key.ts';

export interface PaimonSinkOptions {
  /** The folder of a filesystem catalog. */
  readonly warehouse: string;
  /** How to reach a warehouse at `s3://`. */
  readonly s3?: S3Options;
  /** Paimon's table options, for every table. */
  readonly tableProperties: ReadonlyMap<string, string>;
  /** What `commitUser` starts with. The id of the state follows. */
  readonly commitUserPrefix?: string;
  readonly partitionKeys?: PartitionKeys;
}

import type { Sink } from '../../runtime/contracts/sink.ts';
import { readFiles } from './read/read-files.ts';
import { fileSink } from './write/file-sink.ts';
import type { Partition } from './write/folder/partitions.ts';
import type { WriteOptions, WriteTarget } from './write/options.ts';

export const files: {
  /** Reads JSON Lines or CSV from a path, a glob, S3 or a stream. It ends with them, unless it is to `watch`. */
  read: typeof readFiles;
  /** Publishes parts in a folder, local or on S3, exactly once; or writes to `'-'` or a stream, at least once. */
  write<T = unknown, P extends Partition = Partition>(
    target: WriteTarget,
    options?: WriteOptions<T, P>,
  ): Sink<T>;
} = { read: readFiles, write: fileSink };

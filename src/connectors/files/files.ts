import type { Sink } from '../../runtime/sink.ts';
import { fileSink } from './file-sink.ts';
import { readFiles } from './read/read-files.ts';

export const files: {
  /** Reads JSON Lines or CSV from a path, a glob, S3 or a stream. It ends with them, unless it is to `watch`. */
  read: typeof readFiles;
  /** Publishes `*.jsonl` parts in a folder, exactly once. Staged files start with a dot. */
  write<T = unknown>(folder: string): Sink<T>;
} = { read: readFiles, write: fileSink };

import type { Sink } from '../../runtime/sink.ts';
import type { Source } from '../../runtime/source.ts';
import { fileSource } from './file-source.ts';
import { fileSink } from './write/file-sink.ts';
import type { WriteOptions, WriteTarget } from './write/options.ts';

export const files: {
  /** Reads the JSON Lines files at a path or glob, in the order of their names, and then ends. */
  read<T = unknown>(pathOrGlob: string): Source<T>;
  /** Publishes parts in a folder, local or on S3, exactly once; or writes to `'-'` or a stream, at least once. */
  write<T = unknown>(target: WriteTarget, options?: WriteOptions<T>): Sink<T>;
} = { read: fileSource, write: fileSink };

import type { Sink } from '../../runtime/sink.ts';
import type { Source } from '../../runtime/source.ts';
import { fileSink } from './file-sink.ts';
import { fileSource } from './file-source.ts';

export const files: {
  /** Reads the JSON Lines files at a path or glob, in the order of their names, and then ends. */
  read<T = unknown>(pathOrGlob: string): Source<T>;
  /** Publishes `*.jsonl` parts in a folder, exactly once. Staged files start with a dot. */
  write<T = unknown>(folder: string): Sink<T>;
} = { read: fileSource, write: fileSink };

import { TailraceError } from '../../../base/errors.ts';
import type { Sink } from '../../../runtime/contracts/sink.ts';
import { isOnS3, openStore } from '../../../storage/open-store.ts';
import { folderSink } from './folder/folder-sink.ts';
import { settingsOf, type WriteOptions, type WriteTarget } from './options.ts';
import { streamSink } from './stream-sink.ts';

export function fileSink<T>(target: WriteTarget, options: WriteOptions<T> = {}): Sink<T> {
  if (typeof target === 'string' ? target === '' : !isStream(target))
    throw new TailraceError(
      'config',
      "files.write() needs a folder, s3://bucket/folder, '-' for standard output, or a writable stream.",
    );
  const settings = settingsOf(options);
  if (options.s3 !== undefined && !(typeof target === 'string' && isOnS3(target)))
    throw new TailraceError(
      'config',
      'files.write() has the option s3, and its target is not on S3. Give s3://bucket/folder, or remove the option.',
    );
  if (typeof target === 'string' && target !== '-')
    return folderSink(openStore(target, options.s3), settings);

  const { layout, roll, partitionBy } = settings;
  const ofFolders =
    (roll && 'roll') ?? (partitionBy && 'partitionBy') ?? (layout.format === 'parquet' && 'Parquet');
  if (ofFolders)
    throw new TailraceError(
      'config',
      `files.write() cannot use ${ofFolders} on a stream. Give a folder, or do without it.`,
    );
  return typeof target === 'string'
    ? streamSink(process.stdout, 'standard output', layout)
    : streamSink(target, 'the stream', layout);
}

function isStream(target: Partial<NodeJS.WritableStream> | null | undefined): boolean {
  return typeof target?.write === 'function' && typeof target.on === 'function';
}

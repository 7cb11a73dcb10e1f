import type { SourceReader } from '../../../../runtime/contracts/source.ts';
import type { FilePosition } from '../position.ts';
import type { ReadQueue } from './read-queue.ts';
import type { FileBatch } from './tracked-file.ts';

/** `batches` takes its files from `queue`. */
export function batchReader(
  batches: AsyncGenerator<FileBatch, void>,
  queue: ReadQueue,
): SourceReader<unknown, FilePosition> {
  return {
    read: async () => (await batches.next()).value ?? 'end',
    pause: (splits) => queue.pause(splits),
    async close() {
      queue.close();
      await batches.return();
      await queue.closeFiles();
    },
  };
}

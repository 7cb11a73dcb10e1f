import type { SourceReader } from '../../../../runtime/contracts/source.ts';
import type { FilePosition } from '../position.ts';
import type { FileBatch } from './tracked-file.ts';

export function batchReader(batches: AsyncGenerator<FileBatch, void>): SourceReader<unknown, FilePosition> {
  return {
    read: async () => (await batches.next()).value ?? 'end',
    close: async () => void (await batches.return()),
  };
}

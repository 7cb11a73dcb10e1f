import { TailraceError } from '../base/errors.ts';
import type { Finding } from '../cdc/schema.ts';
import type { PaimonSinkOptions } from '../connectors/paimon/sink.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3, openStore } from '../storage/open-store.ts';
import { temporaryName } from '../storage/temporary.ts';

export function unusedS3Options({ warehouse, s3 }: PaimonSinkOptions, state: ObjectStore): Finding[] {
  if (!s3 || isOnS3(warehouse) || isOnS3(state.locate())) return [];
  const message =
    'sink.catalog.properties.s3.* has no effect, since neither the warehouse nor --state is at s3://.';
  return [{ severity: 'warning', message }];
}

/** Creates, reads and deletes a temporary object wherever the pipeline writes to S3, which shows no rights otherwise. */
export async function tryS3Writes(sink: PaimonSinkOptions, state: ObjectStore): Promise<Finding[]> {
  const messages = new Set<string>();
  for (const store of [openStore(sink.warehouse, sink.s3), state].filter((it) => isOnS3(it.locate()))) {
    const key = temporaryName();
    try {
      await store.create(key, Buffer.from('check'));
      await store.read(key).finally(() => store.delete(key));
    } catch (error) {
      if (!(error instanceof TailraceError)) throw error;
      messages.add(error.message);
    }
  }
  return [...messages].map((message) => ({ severity: 'error', message }));
}

import { TailraceError } from '../../../../base/errors.ts';
import type { KnownSplit } from '../../../../operators/time/source-head.ts';
import type { Source, SourceContext } from '../../../../runtime/contracts/source.ts';
import { formatOf } from '../format.ts';
import type { ReadSettings } from '../options.ts';
import type { Place, StoredFile } from '../places/place.ts';
import type { FilePosition, SavedPosition } from '../position.ts';
import { batchReader } from './batch-reader.ts';
import { type FileBatches, ReadQueue } from './read-queue.ts';
import { type FileBatch, type TrackedFile, tracker } from './tracked-file.ts';

/** Reads the files that are there, one after another, and ends. */
export function boundedSource(newPlace: () => Place, settings: ReadSettings): Source<unknown, SavedPosition> {
  return {
    listSplits: () => listFiles(newPlace(), settings),
    async open(context) {
      const place = newPlace();
      const track = tracker(place, context.positions, settings);
      const names = context.splits ?? (await listFiles(place, settings));
      const splits: KnownSplit<unknown>[] = [];
      const found = new Map<string, StoredFile>();
      for (const name of context.eventTime ? names : []) {
        const file = await mustFind(place, name);
        found.set(name, file);
        const tracked = track(name);
        if (!tracked.hasMore(file)) continue;
        const waits = name !== names[0];
        splits.push(
          waits ? await tracked.asWaitingSplit(file, true) : { name: tracked.split, caughtUp: false },
        );
      }
      const waiting = new Set(splits.map(({ name }) => name));
      const queue = new ReadQueue();
      for (const name of names) {
        const tracked = track(name);
        const from = tracked.position;
        const batches = (): FileBatches => readFile(place, name, tracked, from, waiting, context);
        queue.add({ tracked, file: found.get(name), batches });
      }
      return {
        ...batchReader(drain(queue), queue),
        bounded: true,
        splits: context.eventTime ? splits : undefined,
      };
    },
  };
}

async function* drain(queue: ReadQueue): AsyncGenerator<FileBatch, void> {
  while (queue.first && !queue.isClosed) {
    const batch = await queue.next();
    if (batch) yield batch;
    else if (queue.first) await queue.changed();
  }
}

async function* readFile(
  place: Place,
  name: string,
  tracked: TrackedFile,
  from: FilePosition,
  waiting: ReadonlySet<string>,
  context: SourceContext<SavedPosition>,
): FileBatches {
  const file = await mustFind(place, name);
  yield* tracked.read(file, true, context);
  const now = await place.find(name);
  if (now && now.stamp !== file.stamp) await tracked.check(now);
  const { offset, finished } = tracked.position;
  const hasMoved = offset !== from.offset || finished?.etag !== from.finished?.etag;
  return hasMoved || waiting.has(tracked.split) ? tracked.news({ idle: true }) : undefined;
}

async function listFiles(place: Place, settings: ReadSettings): Promise<readonly string[]> {
  const { names, isFolder } = await place.list();
  if (isFolder) {
    throw new TailraceError(
      'config',
      `${place.path} is a folder. Name its files: ${place.path.replace(/\/?$/, '/*.jsonl')}, or give the option watch.`,
    );
  }
  if (names.length === 0)
    throw new TailraceError('config', `no file matches ${place.label}. Check the path.`);
  for (const name of names) formatOf(name, settings);
  return names;
}

async function mustFind(place: Place, name: string): Promise<StoredFile> {
  const file = await place.find(name);
  if (file) return file;
  throw new TailraceError(
    'state',
    `${name} was removed before it could be read. Put it back, or run again without it.`,
  );
}

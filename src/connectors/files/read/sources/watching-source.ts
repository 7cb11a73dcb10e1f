import { crc32 } from 'node:zlib';
import { codeOf } from '../../../../base/errors.ts';
import { pause } from '../../../../base/waiting.ts';
import type { KnownSplit } from '../../../../operators/time/source-head.ts';
import type { Source, SourceContext } from '../../../../runtime/contracts/source.ts';
import { KNOWN_EXTENSION } from '../format.ts';
import type { ReadSettings, WatchSettings } from '../options.ts';
import type { Place, StoredFile } from '../places/place.ts';
import { type SavedPosition, START } from '../position.ts';
import { batchReader } from './batch-reader.ts';
import { type FileBatch, TrackedFile, tracker } from './tracked-file.ts';

/** How long a file may end within a record before the log says so. */
const WARN_AFTER_MS = 10_000;

interface Due {
  readonly file: StoredFile;
  readonly tracked: TrackedFile;
  readonly isWhole: boolean;
}

/** Looks at the files again and again, and reads what is new. */
export function watchingSource(
  newPlace: () => Place,
  settings: ReadSettings,
  watch: WatchSettings,
): Source<unknown, SavedPosition> {
  return {
    // Files that come later cannot be dealt out, so each instance picks its own.
    listSplits: () => [newPlace().path],
    async open(context) {
      // No instance knows whether another has just found an older file, so one reads all that has event time.
      if (context.eventTime && context.instance.index > 0) return { read: () => 'end' };
      const watcher = new Watcher(newPlace(), settings, watch, context);
      const due = await watcher.look();
      const splits = context.eventTime ? await watcher.splitsOf(due) : undefined;
      return { ...batchReader(watcher.batches(due)), splits };
    },
  };
}

class Watcher {
  readonly #track: (name: string) => TrackedFile;
  readonly #said = new Set<string>();
  /** The stamps under which files were read as whole. */
  readonly #readWhole = new Map<TrackedFile, string>();
  /**
   * The file that gave the last records, and before any a stand-in. It alone is not idle between looks, so the source
   * holds its watermark while it waits for more, and files that are finished do not hold it back.
   */
  #holder: TrackedFile;

  constructor(
    private readonly place: Place,
    settings: ReadSettings,
    private readonly watch: WatchSettings,
    private readonly context: SourceContext<SavedPosition>,
  ) {
    this.#track = tracker(place, context.positions, settings);
    this.#holder = new TrackedFile(`(watcher ${context.instance.index})`, START, settings);
  }

  /** The files that are new, have changed, or have become whole. */
  async look(): Promise<Due[]> {
    const { names, isFolder } = await this.place.list();
    if (names.length === 0 && this.context.instance.index === 0)
      this.#sayOnce('info', `No file matches ${this.place.label}. Waiting for one.`);
    const due: Due[] = [];
    for (const name of names.filter((name) => this.#owns(name))) {
      if (isFolder && !KNOWN_EXTENSION.test(name)) {
        this.#sayOnce(
          'info',
          `${name} is not read, because of its extension. To read such files, give a glob.`,
        );
        continue;
      }
      const file = await this.place.find(name);
      if (!file) continue;
      const tracked = this.#track(name);
      const quietMs = Math.max(0, Date.now() - file.modifiedMs);
      const isWhole = file.etag !== undefined || quietMs >= this.watch.wholeAfterMs;
      const isRestDue = tracked.hasRest && isWhole && this.#readWhole.get(tracked) !== file.stamp;
      if (file.stamp !== tracked.seen?.stamp || isRestDue) due.push({ file, tracked, isWhole });
      else if (quietMs >= WARN_AFTER_MS) this.#warnOfRest(tracked);
    }
    return due;
  }

  async splitsOf(due: readonly Due[]): Promise<KnownSplit<unknown>[]> {
    const splits: KnownSplit<unknown>[] = [{ name: this.#holder.split }];
    for (const { file, tracked, isWhole } of due)
      if (tracked.hasMore(file)) splits.push(await tracked.asWaitingSplit(file, isWhole));
    return splits;
  }

  async *batches(first: readonly Due[]): AsyncGenerator<FileBatch, void> {
    const { signal, eventTime, untilCaughtUp } = this.context;
    for (let due = first; ;) {
      yield* this.#readAll(due);
      if (untilCaughtUp) for (const { tracked } of due) this.#warnOfRest(tracked);
      if (due === first || due.length > 0) yield this.#holder.news({ caughtUp: true });
      await pause(this.watch.intervalMs, signal);
      if (signal.aborted) return;
      due = await this.look();
      // Each holds the watermark back before the first is read.
      if (eventTime) for (const { tracked } of due) yield tracked.news({ caughtUp: false });
    }
  }

  async *#readAll(due: readonly Due[]): AsyncGenerator<FileBatch, void> {
    const unread = new Set(due.map(({ tracked }) => tracked));
    for (const { file, tracked, isWhole } of due) {
      try {
        for await (const batch of tracked.read(file, isWhole, this.context)) {
          yield batch;
          if (batch.records.length === 0 || this.#holder === tracked) continue;
          if (!unread.has(this.#holder)) yield this.#holder.news({ idle: true });
          this.#holder = tracked;
        }
      } catch (error) {
        if (codeOf(error) !== 'ENOENT') throw error;
        this.context.log.warn(`${file.name} was removed or renamed before it could be read.`);
      }
      if (isWhole) this.#readWhole.set(tracked, file.stamp);
      unread.delete(tracked);
      yield tracked.news({ idle: tracked !== this.#holder });
    }
  }

  #owns(name: string): boolean {
    const { eventTime, instance } = this.context;
    return eventTime || crc32(this.place.identify(name)) % instance.count === instance.index;
  }

  #warnOfRest(tracked: TrackedFile): void {
    if (!tracked.hasRest || this.#readWhole.get(tracked) === tracked.seen!.stamp) return;
    this.#sayOnce(
      'warn',
      `${tracked.split} is not read from line ${tracked.position.lines + 1} on, because it may still be written: it ends within a ` +
        "line, a quote or gzip data, or shows no header yet. If such files are whole, give watch: { wholeAfter: '1m' }.",
    );
  }

  #sayOnce(level: 'info' | 'warn', message: string): void {
    if (!this.#said.has(message)) this.context.log[level](message);
    this.#said.add(message);
  }
}

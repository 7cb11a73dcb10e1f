import { Readable } from 'node:stream';
import { newerFormat, TailraceError } from '../../base/errors.ts';
import { checkOptions } from '../../base/options.ts';
import { show } from '../../base/user-code.ts';
import { Bell } from '../../base/waiting.ts';
import { BATCH_RECORDS } from '../../operators/batch.ts';
import { type RecordOrigin, unknownOrigin } from '../../operators/dead-letters.ts';
import { readOnce } from '../../runtime/contracts/read-once.ts';
import { MAIN_SPLIT, type Source } from '../../runtime/contracts/source.ts';
import { maybeValidated, type Schema } from '../../runtime/contracts/validated.ts';
import { digestOf, hasDigest } from '../../state/values/digest.ts';
import { hasInspectDigest } from '../../state/values/inspect-digest.ts';

type Items<T> = Iterable<T> | AsyncIterable<T>;

/** The items of an array, of any other iterable, or of a Node stream. Only an array can rewind. */
export function fromIterable<T>(items: Items<unknown>, options: { readonly schema: Schema<T> }): Source<T>;
export function fromIterable<T>(items: Items<T>): Source<T>;
export function fromIterable<T>(
  items: Items<unknown>,
  options: { readonly schema?: Schema<T> } = {},
): Source<T> {
  checkOptions(options, ['schema'], 'fromIterable()');
  const isIterable =
    typeof items === 'object' &&
    items !== null &&
    (Symbol.iterator in items || Symbol.asyncIterator in items);
  if (!isIterable) {
    const remedy =
      typeof items === 'function'
        ? 'Call it, and pass the result.'
        : 'Give an array, an iterable or a readable stream.';
    throw new TailraceError('config', `fromIterable() got ${show(items)}. ${remedy}`);
  }
  return maybeValidated(Array.isArray(items) ? arraySource(items) : streamSource(items), options.schema);
}

interface ArrayPosition {
  /** Version 1 has a digest of what `util.inspect` printed. */
  readonly version: 1 | 2;
  readonly index: number;
  /** Of the item before it. */
  readonly digest: string;
}

function arraySource(items: readonly unknown[]): Source<unknown> {
  const source: Source<unknown, ArrayPosition> = {
    open({ positions, maxRecords, id, log }) {
      const saved = positions.get(MAIN_SPLIT);
      let index = saved?.index ?? 0;
      if (saved && saved.version > 2) throw newerFormat('its position', saved.version, 2);
      const matches = saved?.version === 1 ? hasInspectDigest : hasDigest;
      const isSame = !saved || (index <= items.length && matches(items[index - 1], saved.digest));
      if (isSame === undefined)
        log.warn(
          `Source "${id}" goes on after ${index} items. An earlier Tailrace saved that position, and this Node cannot check the last of them.`,
        );
      if (isSame === false) {
        const fault = index > items.length ? `the array has ${items.length}` : 'the last of them has changed';
        throw new TailraceError(
          'state',
          `the state has read ${index} items, and ${fault}. Give the same array, or use a new state directory.`,
        );
      }
      return {
        bounded: true,
        read() {
          if (index >= items.length) return 'end';
          const start = index;
          const records = items.slice(start, start + Math.min(maxRecords, BATCH_RECORDS));
          index += records.length;
          const originOf = (at: number): RecordOrigin => unknownOrigin(records[at], `index ${start + at}`);
          return {
            records,
            position: { version: 2, index, digest: digestOf(records.at(-1)) },
            caughtUp: false,
            originOf,
          };
        },
      };
    },
  };
  return source as Source<unknown>;
}

/** A batch is what has arrived by the next turn of the event loop, so a slow input is not kept waiting. */
function streamSource(items: Items<unknown>): Source<unknown> {
  const arrived: unknown[] = [];
  const [filled, drained] = [new Bell(), new Bell()];
  let end: { error?: unknown } | undefined;
  let pumping: Promise<void> | undefined;
  let count = 0;
  const pump = async (): Promise<void> => {
    for await (const item of items) {
      arrived.push(item);
      filled.ring();
      while (arrived.length >= BATCH_RECORDS && !end) await drained.wait();
      if (end) return;
    }
  };
  // The loop throws it later. Until then, it would end the process.
  if (items instanceof Readable) items.on('error', () => undefined);
  const source = readOnce(async ({ maxRecords }) => {
    pumping ??= pump()
      .then(
        () => void (end ??= {}),
        (error: unknown) => void (end ??= { error }),
      )
      .finally(filled.ring);
    while (arrived.length === 0 && !end) await filled.wait();
    await new Promise(setImmediate);
    if (arrived.length === 0 && 'error' in end!) throw end.error;
    if (arrived.length === 0) return 'end';
    const [start, records] = [count, arrived.splice(0, maxRecords)];
    count += records.length;
    drained.ring();
    return { records, originOf: (at) => unknownOrigin(records[at], `index ${start + at}`) };
  });
  const ended = (): void => {
    if (!pumping) return;
    const remedy = 'Give a new one, or an array.';
    end ??= {
      error: new TailraceError('config', `its input was closed when an earlier run ended. ${remedy}`),
    };
    filled.ring();
    drained.ring();
    if (items instanceof Readable) items.destroy();
  };
  return { ...source, ended } as Source<unknown>;
}

import type { Source } from '../../../src/index.ts';
import type { Thread } from './thread.ts';

/** Reads the splits in any order, at any pace, in batches of any size. A position is a count of records. */
export function splitSource<T>(thread: Thread, splits: Record<string, readonly T[]>): Source<T, number> {
  const { world } = thread;
  const { chance } = world;
  const names = Object.keys(splits);
  return {
    ...(names.length > 1 && { listSplits: () => names }),
    open({ positions, splits: own = names }) {
      const next = new Map(own.map((name) => [name, positions.get(name) ?? 0]));
      const unfinished = () => own.filter((name) => next.get(name)! < splits[name].length);
      let inTransaction: string | undefined;
      return {
        bounded: true,
        splits: unfinished().map((name) => ({
          name,
          first: next.get(name) === 0 && chance.oneIn(2) ? splits[name][0] : undefined,
        })),
        async read() {
          await thread.wait(chance.between(1, 25));
          if (unfinished().length === 0) return 'end';
          const split = inTransaction ?? chance.pick(unfinished());
          const records = splits[split].slice(next.get(split), next.get(split)! + chance.between(1, 4));
          const position = next.get(split)! + records.length;
          const isLast = position === splits[split].length;
          next.set(split, position);
          world.note(`${thread.name} reads ${split} up to ${position}`);
          inTransaction = !isLast && chance.oneIn(6) ? split : undefined;
          if (inTransaction) return { split, records, midTransaction: true };
          return { split, records, position, idle: isLast && chance.oneIn(2) };
        },
      };
    },
  };
}

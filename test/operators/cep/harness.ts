import type { KeyedStream, Stream } from '../../../src/index.ts';
import { type Event, event, testOf } from '../harness.ts';

export type Letter = Event & { name: string };
export type Find = (
  letters: KeyedStream<string, Letter>,
) => Stream<object> & { timedOut: Stream<object>; late: Stream<Letter> };

export const is = (letters: string) => (e: Letter) => letters.includes(e.name[0]);

/** `a1 b2@7`: events of one key, a millisecond apart unless they say their time. */
export function letters(text: string, user = 'k'): Letter[] {
  let at = -1;
  return text.split(' ').map((word) => {
    const [name, time] = word.split('@');
    return { ...event(user, (at = time ? Number(time) : at + 1)), name };
  });
}

const namesIn = (match: object) =>
  Object.values(match)
    .flat()
    .map((e) => e.name)
    .join(' ');

/** Each match as the names of its events, step by step. */
export const described = (find: Find) => (byUser: KeyedStream<string, Event>) => {
  const found = find(byUser as KeyedStream<string, Letter>);
  const withTime = (id: string, stream: Stream<object>) =>
    stream.process(id, { onRecord: (match, ctx) => [`${id} ${namesIn(match)} at ${ctx.time}`] });
  return found.map(namesIn).union(
    withTime('timeout', found.timedOut),
    found.late.map((e) => `late ${e.name}`),
  );
};

export async function matchesOf(find: Find, text: string, maxDelay = 0) {
  const t = await testOf(described(find), { maxDelay });
  await t.feed('in', letters(text));
  await t.end();
  return t.output<string>('out');
}

// `tumbling`, keyed by a text that each event carries, as if it had been parsed.
import { tumbling } from 'tailrace';

const PREFIX = 'user-';

export function query(events) {
  return events
    .map(({ key, amount }) => ({ user: PREFIX + key, amount }))
    .keyBy((event) => event.user)
    .window(tumbling('10s'))
    .aggregate('sum', { init: () => 0, add: (sum, event) => sum + event.amount, merge: (a, b) => a + b })
    .map(({ key, end, value }) => ({ key: Number(key.slice(PREFIX.length)), end, value }));
}

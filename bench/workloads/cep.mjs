// A small amount, then two or more large ones within a minute. A tenth of all are small, and a tenth are large.
const [SMALL, LARGE, WITHIN] = [100, 900, 60_000];

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .match(
      'probes',
      (pattern) =>
        pattern
          .begin('small', (event) => event.amount < SMALL)
          .followedBy('large', (event) => event.amount >= LARGE)
          .timesOrMore(2)
          .within(WITHIN),
      { skip: 'past-last' },
    )
    .map(({ small, large }) => ({
      key: small.key,
      end: large.at(-1).time,
      value: large.reduce((sum, { amount }) => sum + amount, small.amount),
    }));
}

export function loop(events, checksum) {
  // By key, the small events since its last match. The first `followed` of them have had one large event.
  const watched = new Map();
  for (let index = 0; index < events.count; index++) {
    const event = events.at(index);
    const { key, amount, time } = event;
    if (amount >= SMALL && amount < LARGE) continue;
    const watch = watched.get(key) ?? watched.set(key, { smalls: [], followed: 0, large: 0 }).get(key);
    const { smalls } = watch;
    for (; smalls.length > 0 && smalls[0].time + WITHIN <= time; watch.followed--) smalls.shift();
    if (amount < SMALL) smalls.push(event);
    else {
      if (watch.followed > 0) {
        checksum.add(key, time, smalls[0].amount + watch.large + amount);
        smalls.length = 0;
      }
      watch.followed = smalls.length;
      watch.large = amount;
    }
  }
}

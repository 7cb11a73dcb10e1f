// Adds a fee to each amount, and keeps the larger half.
export function query(events) {
  return events
    .map(({ key, amount, time }) => ({ key, end: time, value: amount + 25 }))
    .filter(({ value }) => value >= 525);
}

export function loop(events, checksum) {
  for (let index = 0; index < events.count; index++) {
    const { key, amount, time } = events.at(index);
    if (amount + 25 >= 525) checksum.add(key, time, amount + 25);
  }
}

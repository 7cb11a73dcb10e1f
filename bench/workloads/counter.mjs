// Keeps a count and a sum for each key for ever, and reports them at one event in a hundred.
import { state } from 'tailrace';

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .process('totals', {
      state: { total: state.value() },
      onRecord({ key, amount, time }, ctx) {
        const total = ctx.state.total.get() ?? { count: 0, sum: 0 };
        total.count++;
        total.sum += amount;
        ctx.state.total.set(total);
        return amount < 10 ? [{ key, end: time, value: total.count + total.sum }] : undefined;
      },
    });
}

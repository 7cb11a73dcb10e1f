import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Schedule } from '../../src/state/schedule/schedule.ts';
import { seeded } from '../support/scale.ts';

const command = fc.record({
  action: fc.constantFrom('set', 'set', 'set', 'set', 'cancel', 'fire'),
  entry: fc.integer({ min: 1, max: 80 }),
  // Mostly in order, so that the queue wraps around, grows and has gaps.
  offset: fc.oneof(
    { weight: 8, arbitrary: fc.constant(0) },
    fc.integer({ min: -9, max: 9 }),
    fc.constant(Infinity),
  ),
});

test('entries fall due by time and then by turn, in whatever order they were set', () => {
  const property = fc.property(
    fc.array(command, { minLength: 100, maxLength: 600, size: 'max' }),
    (commands) => {
      const schedule = new Schedule();
      // A map keeps the order of setting, and so does the sort.
      const model = new Map<number, number>();
      const first = () => [...model].sort((a, b) => a[1] - b[1] || 0)[0] ?? [undefined, NaN];
      commands.forEach(({ action, entry: chosen, offset }, step) => {
        const entry = (action === 'fire' && first()[0]) || chosen;
        model.delete(entry);
        if (action === 'set') schedule.set(entry, model.set(entry, (step >> 2) + offset).get(entry)!);
        else schedule.cancel(entry);
        expect([schedule.next, schedule.nextTime, schedule.timeOf(chosen)]).toEqual([
          ...first(),
          model.get(chosen),
        ]);
      });
    },
  );
  fc.assert(property, seeded(60));
});

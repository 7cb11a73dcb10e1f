import { expect, test } from 'vitest';
import { Coordinator } from '../../src/runtime/checkpoints/coordinator.ts';
import { dice, scaled } from '../support/scale.ts';
import { range } from '../support/engine.ts';

const PARTICIPANTS = ['a', 'b', 'c'];

test('late, repeated and racing messages never change a completed or aborted checkpoint', () => {
  const roll = dice();
  const outcomes = { completed: 0, aborted: 0, overtaken: 0 };
  for (let round = 0; round < scaled(200, 5000); round++) {
    const coordinator = new Coordinator<number>(new Set(PARTICIPANTS));
    const history: { fate?: keyof typeof outcomes; first: Record<string, number> }[] = [];
    const settle = (id: number, fate: keyof typeof outcomes) => outcomes[(history[id].fate = fate)]++;
    for (const step of range(200)) {
      // Mostly recent checkpoints, but also old ones and one that has not begun.
      const id = history.length - roll(roll(8) === 0 ? history.length + 1 : 4);
      const known = history[id];
      const running = known !== undefined && !known.fate;
      const gathered = () => running && PARTICIPANTS.every((name) => name in known.first);
      const action = roll(30);
      if (action < 2) {
        coordinator.begin(history.push({ first: {} }) - 1);
      } else if (action < 3) {
        expect(coordinator.abort(id)).toBe(running);
        if (running) settle(id, 'aborted');
      } else if (action < 7) {
        const completes = gathered();
        expect(coordinator.complete(id)).toBe(completes);
        if (!completes) continue;
        settle(id, 'completed');
        for (const older of range(id)) if (!history[older].fate) settle(older, 'overtaken');
      } else {
        const from = [...PARTICIPANTS, 'stranger'][roll(4)];
        const counts = running && from !== 'stranger' && !(from in known.first);
        if (counts) known.first[from] = step;
        const parts = coordinator.acknowledge(id, from, step);
        expect(parts && Object.fromEntries(parts)).toEqual(counts && gathered() ? known.first : undefined);
      }
    }
  }
  for (const count of Object.values(outcomes)) expect(count).toBeGreaterThan(20);
});

test('an id cannot run twice', () => {
  const coordinator = new Coordinator(new Set(['a']));
  coordinator.begin(5);
  coordinator.abort(5);
  for (const id of [4, 5]) expect(() => coordinator.begin(id)).toThrow(/does not come after 5/);
});

import { dice } from './scale.ts';

/** Returns a function that gives the flags for one run after another: 1 to 3 threads, and never as many as last time. */
export function changingParallelism(stream = 0) {
  const roll = dice(500 + stream);
  let last = roll(3);
  return () => ['--parallelism', String(1 + (last = (last + 1 + roll(2)) % 3))];
}

import fc from 'fast-check';

export const SEED = Number(process.env.TAILRACE_SEED ?? 1);

/** A large count: a sample of it in `npm test`, all of it in `npm run soak`. */
export const scaled = (sample: number, full: number) =>
  process.env.TAILRACE_SOAK === 'true' ? full : sample;

/** Slow cases of one kind: `count` of them in `npm test`, which the seed chooses, and all in `npm run soak`. */
export const sampled = <Case>(count: number, cases: readonly Case[]) =>
  cases.filter((_, index) => (index + SEED) % cases.length < scaled(count, Infinity));

/** Settings for `fc.assert`. */
export const seeded = (runs = 200) => ({ seed: SEED, numRuns: scaled(runs, runs * 20) });

/** A repeatable source of whole numbers from 0 up to, but without, the one it is given. */
export function dice(stream = 0) {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed: SEED * 1000 + stream, numRuns: 9973 });
  let next = 0;
  return (below: number) => (numbers[next % numbers.length] + Math.floor(next++ / numbers.length)) % below;
}

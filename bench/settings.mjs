/** What engines.ts asks of this run. It comes in the environment, which reaches worker threads and Flink alike. */
export const settings = JSON.parse(process.env.BENCH_SETTINGS);

/** Tells engines.ts a figure. */
export function report(figures) {
  console.log(JSON.stringify(figures));
}

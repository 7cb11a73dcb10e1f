import type { Result } from './benchmark.ts';

const [WIDTH, LEFT, RIGHT, TOP, ROW] = [720, 170, 60, 56, 26];
const [AHEAD, BEHIND, INK, GRID] = ['#0f766e', '#c2410c', '#1f2937', '#d1d5db'];

/** The ratios as bars on a logarithmic axis, which start from 1: to the right where Tailrace is ahead. */
export function chartOf(results: readonly Pick<Result, 'name' | 'ratio'>[]): string {
  const logs = results.map(({ ratio }) => Math.log2(ratio));
  const [low, high] = [Math.floor(Math.min(0, ...logs)) - 1, Math.ceil(Math.max(1, ...logs))];
  const xOf = (log: number) => Math.round(LEFT + ((log - low) / (high - low)) * (WIDTH - LEFT - RIGHT));
  const height = TOP + results.length * ROW + 12;
  const text = (x: number, y: number, anchor: string, words: string) =>
    `<text x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;

  const axis = Array.from({ length: high - low + 1 }, (_, step) => low + step).flatMap((log) => [
    `<path d="M${xOf(log)} ${TOP - 4}V${height - 12}" stroke="${log === 0 ? INK : GRID}"/>`,
    text(xOf(log), TOP - 10, 'middle', log < 0 ? `1/${2 ** -log}` : String(2 ** log)),
  ]);
  const bars = results.flatMap(({ name, ratio }, row) => {
    const [y, end, isAhead] = [TOP + row * ROW, xOf(logs[row]), ratio >= 1];
    return [
      text(LEFT - 12, y + 17, 'end', name),
      `<path d="M${xOf(0)} ${y + 4}H${end}v18H${xOf(0)}z" fill="${isAhead ? AHEAD : BEHIND}"/>`,
      text(end + (isAhead ? 6 : -6), y + 17, isAhead ? 'start' : 'end', `${ratio}×`),
    ];
  });
  const title = 'Tailrace against its peer in each benchmark. Above 1 is ahead.';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="${INK}">`,
    `<title>${title}</title>`,
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    text(WIDTH / 2, 20, 'middle', title),
    ...axis,
    ...bars,
    '</svg>\n',
  ].join('\n');
}

import { median } from './measure.ts';

/** What the command line asks for. */
export interface Sizes {
  /** Replaces each streaming benchmark's own count. */
  events: number | undefined;
  rows: number;
}

export interface Round {
  ours: number;
  peer: number;
  loop?: number;
  peakMb?: number;
  peerPeakMb?: number;
  note?: string;
}

export interface Benchmark {
  name: string;
  unit: string;
  peerName: string;
  /** Otherwise the figures are costs. */
  moreIsBetter?: boolean;
  /** Sets up, gives as many rounds as are asked of it, and cleans up. */
  rounds(sizes: Sizes): Iterable<Round> | AsyncIterable<Round>;
}

export type Result = Awaited<ReturnType<typeof measure>>;

/** The median of each figure over some rounds. */
export async function measure(benchmark: Benchmark, sizes: Sizes, runs: number) {
  const { name, unit, peerName, moreIsBetter } = benchmark;
  const ratioOf = ({ ours, peer }: Round) => rounded(moreIsBetter ? ours / peer : peer / ours);
  console.error(`Running ${name}`);
  const rounds: Round[] = [];
  for await (const round of benchmark.rounds(sizes)) {
    const note = round.note ? `; ${round.note}` : '';
    console.error(`  ${rounded(round.ours)} against ${rounded(round.peer)} ${unit}${note}`);
    if (rounds.push(round) === runs) break;
  }
  const medianOf = (figure: Exclude<keyof Round, 'note'>) => median(rounds.map((round) => round[figure]!));
  const [ours, peer] = [medianOf('ours'), medianOf('peer')];
  const extras = (['loop', 'peakMb', 'peerPeakMb'] as const).filter((figure) => rounds[0][figure]);
  return {
    name,
    ours: rounded(ours),
    peer: rounded(peer),
    ratio: ratioOf({ ours, peer }),
    unit,
    peerName,
    ratios: rounds.map(ratioOf),
    ...Object.fromEntries(extras.map((figure) => [figure, rounded(medianOf(figure))])),
  };
}

function rounded(value: number) {
  return value < 100 ? Number(value.toPrecision(3)) : Math.round(value);
}

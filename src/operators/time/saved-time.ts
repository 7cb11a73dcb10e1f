/** What a checkpoint saves of a source's event time. */
export interface SavedTime {
  readonly watermark: number;
  readonly rejected: number;
  readonly splits: ReadonlyMap<string, { watermark: number; earned: number; held: boolean }>;
}

export function highestWatermark({ watermark, splits }: SavedTime): number {
  return [...splits.values()].reduce((most, { earned }) => Math.max(most, earned), watermark);
}

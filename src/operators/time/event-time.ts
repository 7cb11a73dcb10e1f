export const MAIN_SPLIT = 'main';

/** Records of one split, and what the source knows of its progress. */
export interface SplitNews<T> {
  readonly records: readonly T[];
  /** Defaults to `'main'`. */
  readonly split?: string;
  /** The records are in no order of time, as in a table scan. The watermark waits for a batch without this. */
  readonly holdWatermark?: boolean;
  /** After these records, the split will give none with this time or an earlier one. */
  readonly watermark?: number;
  /** The split has no more for now, and stops holding the watermark back until it has. */
  readonly idle?: boolean;
}

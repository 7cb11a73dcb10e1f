/** What a column takes, in place of a value that it does not. */
export interface Misfit {
  readonly wanted: string;
}

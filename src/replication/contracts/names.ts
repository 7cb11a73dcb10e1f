/** What messages call the two ends of a pipeline, and the source's log. */
export interface Names {
  readonly source: string;
  readonly log: string;
  readonly sink: string;
}

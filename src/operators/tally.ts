import { formatCount } from '../base/format.ts';
import { show } from '../base/user-code.ts';
import type { OperatorContext } from './operator.ts';

/** Counts late or rejected records. Unless the job takes them as a stream, it warns of the 1st, 10th, 100th... */
export class Tally {
  count = 0;
  #warnAt = 1;

  constructor(
    private readonly context: OperatorContext,
    private readonly label: string,
    /** Also the name of the stream and of its port. */
    private readonly kind: 'late' | 'rejected',
  ) {}

  add(record: unknown, reason: () => string): void {
    if (++this.count < this.#warnAt || this.context.ports.has(this.kind)) return;
    this.#warnAt = 10 ** String(this.count).length;
    this.context.step.log.warn(
      `${this.label} has dropped ${formatCount(this.count, `${this.kind} record`)}, such as ${show(record)}: ` +
        `${reason()} To keep them, send its .${this.kind} stream to a sink.`,
    );
  }
}

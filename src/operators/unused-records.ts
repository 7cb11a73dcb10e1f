import { formatCount } from '../base/format.ts';
import { show } from '../base/user-code.ts';
import { DEAD_LETTER_PORT, LATE_PORT, REJECTED_PORT } from './batch.ts';
import type { OperatorContext } from './operator.ts';

const PORTS = { late: LATE_PORT, rejected: REJECTED_PORT, failed: DEAD_LETTER_PORT };

/** Counts late, rejected or failed records. Unless the job takes them as a stream, it sets them aside, and warns of the 1st, 10th, 100th... */
export class UnusedRecords {
  count = 0;
  #warnAt = 1;

  constructor(
    private readonly context: OperatorContext,
    private readonly label: string,
    private readonly kind: keyof typeof PORTS,
  ) {}

  add(record: unknown, reasonOf: () => string): void {
    const { context, kind } = this;
    this.count++;
    if (context.ports.has(PORTS[kind])) return;
    const reason = reasonOf();
    context.setAside({ from: context.step.id, kind, reason, record });
    if (this.count < this.#warnAt) return;
    this.#warnAt = 10 ** String(this.count).length;
    context.step.log.warn(
      `${this.label} has set aside ${formatCount(this.count, `${kind} record`)}, such as ${show(record)}: ${reason.replace(/\.?$/, '.')} ` +
        `Print them with tailrace set-aside, or send its .${PORTS[kind]} stream to a sink.`,
    );
  }
}

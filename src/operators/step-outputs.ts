import { refusal } from '../base/errors.ts';
import { iterable, settled } from '../base/user-code.ts';
import { copyValue } from '../state/values/copy-value.ts';
import { type Batch, BatchBuilder, MAIN_PORT } from './batch.ts';

/** Gathers what a stateful step emits into batches of bounded size, one series for each consumed port. */
export class StepOutputs {
  /** Whether `handOn` must run before the step continues. */
  congested = false;
  /** Whether emitted records are copied, because they may be objects in state that change later. */
  copies = false;
  readonly #ports: Map<string, BatchBuilder>;
  readonly #builders: BatchBuilder[];
  readonly #main: BatchBuilder | undefined;
  readonly #generators: { items: Iterable<unknown>; time: number }[] = [];

  constructor(ports: ReadonlySet<string>) {
    this.#ports = new Map(Array.from(ports, (port) => [port, new BatchBuilder(port)]));
    this.#builders = [...this.#ports.values()];
    this.#main = this.#ports.get(MAIN_PORT);
  }

  add(record: unknown, time: number): void {
    if (!this.#main) {
      throw refusal('it returned a record, and its main output leads to no sink. Add .to(name, sink).');
    }
    if (this.#main.add(record, time)) this.congested = true;
  }

  /** Does nothing for a port that nothing consumes. */
  addTo(port: string, record: unknown, time: number): void {
    if (this.#ports.get(port)?.add(record, time)) this.congested = true;
  }

  /** Takes what a user's callback returned. A generator is read only as fast as the consumers accept. */
  addReturned(returned: unknown, time: number): void {
    if (Array.isArray(returned) && this.#generators.length === 0) {
      for (const record of returned) this.add(this.fromUser(record), time);
    } else {
      this.#generators.push({ items: iterable(returned), time });
      this.congested = true;
    }
  }

  fromUser(record: unknown): unknown {
    return this.copies ? copyValue(settled(record)) : settled(record);
  }

  mark(mark: number): void {
    for (const builder of this.#builders) builder.mark(mark);
  }

  /** Reads the generators to their end, and yields the batches that are full. */
  *handOn(): Iterable<Batch> {
    for (const { items, time } of this.#generators) {
      for (const record of items) {
        this.add(this.fromUser(record), time);
        for (const builder of this.#builders) if (builder.full) yield builder.take();
      }
    }
    this.#generators.length = 0;
    this.congested = false;
    for (const builder of this.#builders) if (builder.full) yield builder.take();
  }

  takeRest(): Batch[] {
    return this.#builders.filter((builder) => !builder.empty).map((builder) => builder.take());
  }
}

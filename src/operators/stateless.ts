import { inspect } from 'node:util';
import { isTransient, located, messageOf, TailraceError } from '../base/errors.ts';
import { BATCH_RECORDS, type Operator, type StepContext } from './operator.ts';

/** Set-up and clean-up for a user's function. Each runs once per attempt; `close` runs after a failure too. */
export interface Lifecycle {
  open?(context: StepContext): void | Promise<void>;
  close?(): void | Promise<void>;
}

export type RecordFunction = (record: unknown) => unknown;

abstract class StatelessOperator implements Operator {
  #id = '';

  constructor(
    protected readonly apply: RecordFunction,
    private readonly lifecycle: Lifecycle,
  ) {}

  abstract process(records: readonly unknown[]): Iterable<readonly unknown[]>;

  open(context: StepContext): void | Promise<void> {
    this.#id = context.id;
    return this.lifecycle.open?.(context);
  }

  close(): void | Promise<void> {
    return this.lifecycle.close?.();
  }

  protected failure(record: unknown, error: unknown): TailraceError {
    const shown = inspect(record, { compact: true, breakLength: Infinity, depth: 2, maxStringLength: 100 });
    const where = `Step "${this.#id}" failed on the record ${shown.slice(0, 500)}`;
    if (error instanceof TailraceError || isTransient(error)) return located(where, error);
    // Only the user's code runs here, so even a system error needs its stack.
    return new TailraceError('user', `${where}: ${messageOf(error)}`, { cause: error });
  }
}

function settled(result: unknown): unknown {
  if (result instanceof Promise) {
    // The job is stopping for this very reason; its rejection must not also end the process.
    result.catch(() => undefined);
    throw new TailraceError(
      'config',
      'its function returned a promise. Steps are synchronous: remove `async`.',
    );
  }
  return result;
}

class MapOperator extends StatelessOperator {
  process(records: readonly unknown[]): Iterable<readonly unknown[]> {
    const { apply } = this;
    const output: unknown[] = [];
    let index = 0;
    try {
      for (; index < records.length; index++) output.push(settled(apply(records[index])));
    } catch (error) {
      throw this.failure(records[index], error);
    }
    return [output];
  }
}

class FilterOperator extends StatelessOperator {
  process(records: readonly unknown[]): Iterable<readonly unknown[]> {
    const { apply } = this;
    const output: unknown[] = [];
    let index = 0;
    try {
      for (; index < records.length; index++) if (settled(apply(records[index]))) output.push(records[index]);
    } catch (error) {
      throw this.failure(records[index], error);
    }
    return [output];
  }
}

class FlatMapOperator extends StatelessOperator {
  *process(records: readonly unknown[]): Iterable<readonly unknown[]> {
    let output: unknown[] = [];
    for (const record of records) {
      try {
        for (const item of iterable(settled(this.apply(record)))) {
          if (output.push(settled(item)) < BATCH_RECORDS) continue;
          yield output;
          output = [];
        }
      } catch (error) {
        throw this.failure(record, error);
      }
    }
    yield output;
  }
}

function iterable(result: unknown): Iterable<unknown> {
  // A string is iterable, but one record for each character is never what was meant.
  if (typeof result === 'object' && result !== null && Symbol.iterator in result) {
    return result as Iterable<unknown>;
  }
  throw new TailraceError(
    'config',
    `its function returned ${inspect(result, { depth: 0, maxStringLength: 40 })}. Return an array or another synchronous iterable; [] gives no record.`,
  );
}

export const STATELESS_OPERATORS = { map: MapOperator, filter: FilterOperator, flatMap: FlatMapOperator };

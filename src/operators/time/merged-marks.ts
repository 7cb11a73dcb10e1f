import { type Batch, TRANSACTION_END } from '../batch.ts';
import { WatermarkGate } from './watermark-gate.ts';

/** One of several inputs. */
export interface MergedInput {
  /** Replaces a batch's marks with those of all inputs together. */
  merge(batch: Batch): Batch;
  /** Marks an input that will emit no watermark as idle, so that the others do not wait for it. Call it before any batch. */
  presumeIdle(): void;
}

const ONLY_INPUT: MergedInput = { merge: (batch) => batch, presumeIdle() {} };

/**
 * Returns a factory for the inputs. `areOneStream` means that they are parallel instances of one stream. Only an input
 * that `ownsTransactions` passes transaction ends on, since another may be inside a transaction.
 */
export function mergedMarks(
  inputs: number,
  areOneStream: boolean,
): (ownsTransactions?: boolean) => MergedInput {
  if (inputs === 1) return () => ONLY_INPUT;
  let marks: number[] = [];
  let position = 0;
  const gate = new WatermarkGate({ mark: (mark) => void marks.push(position, mark) }, areOneStream);
  return (ownsTransactions = false) => {
    const input = gate.add();
    return {
      merge(batch) {
        if (batch.marks.length === 0) return batch;
        marks = [];
        for (let next = 0; next < batch.marks.length; next += 2) {
          const mark = batch.marks[next + 1]!;
          position = batch.marks[next]!;
          if (mark !== TRANSACTION_END) gate.accept(input, mark);
          else if (ownsTransactions) marks.push(position, mark);
        }
        return { ...batch, marks };
      },
      presumeIdle: () => void (input.status = 'presumed idle'),
    };
  };
}

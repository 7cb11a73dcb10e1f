import { type Batch, TRANSACTION_END } from '../batch.ts';
import { WatermarkGate } from './watermark-gate.ts';

/**
 * For each of some inputs, makes a function that replaces a batch's marks with those of all inputs together.
 * `areOneStream` if they are the threads of one stream. The end of a transaction passes only for an input that
 * `ownsTransactions`, since another input may be in the middle of one.
 */
export function mergedMarks(
  inputs: number,
  areOneStream: boolean,
): (ownsTransactions?: boolean) => (batch: Batch) => Batch {
  if (inputs === 1) return () => (batch) => batch;
  let marks: number[] = [];
  let position = 0;
  const gate = new WatermarkGate({ mark: (mark) => void marks.push(position, mark) }, areOneStream);
  return (ownsTransactions = false) => {
    const input = gate.add();
    return (batch) => {
      if (batch.marks.length === 0) return batch;
      marks = [];
      for (let next = 0; next < batch.marks.length; next += 2) {
        const mark = batch.marks[next + 1]!;
        position = batch.marks[next]!;
        if (mark !== TRANSACTION_END) gate.accept(input, mark);
        else if (ownsTransactions) marks.push(position, mark);
      }
      return { ...batch, marks };
    };
  };
}

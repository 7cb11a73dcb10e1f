import type { Batch } from '../batch.ts';
import { WatermarkGate } from './watermark-gate.ts';

/**
 * For each of some inputs, makes a function that replaces a batch's marks with those of all inputs together.
 * `areOneStream` if they are the threads of one stream.
 */
export function alignment(inputs: number, areOneStream: boolean): () => (batch: Batch) => Batch {
  if (inputs === 1) return () => (batch) => batch;
  let marks: number[] = [];
  let position = 0;
  const gate = new WatermarkGate({ mark: (mark) => void marks.push(position, mark) }, areOneStream);
  return () => {
    const input = gate.add();
    return (batch) => {
      if (batch.marks.length === 0) return batch;
      marks = [];
      for (let next = 0; next < batch.marks.length; next += 2) {
        position = batch.marks[next]!;
        gate.accept(input, batch.marks[next + 1]!);
      }
      return { ...batch, marks };
    };
  };
}

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import {
  defineJob,
  files,
  runJob,
  type Sink,
  type Source,
  type Stream,
  tumbling,
} from '../../../src/index.ts';

// What the simulator found, with the real file source.
test('another source does not overtake the windows that the end of the files fires', async () => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-bounded-'));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  fs.writeFileSync(path.join(folder, 'in.jsonl'), '{"time":1}\n');
  type Event = { time: number };

  // The files end only when the other source, which is far ahead, has been processed.
  const [filesRead, otherRead] = [latch(), latch()];
  const real = files.read<Event>(path.join(folder, 'in.jsonl'));
  const slowToEnd: typeof real = {
    async open(context) {
      const reader = await real.open(context);
      const read = async () => {
        const batch = await reader.read();
        if (batch === 'end') await (filesRead.open(), otherRead.opened);
        return batch;
      };
      return { ...reader, read };
    },
  };
  const batches = [{ records: [{ time: 1000 }], position: 1 }];
  const ahead: Source<Event> = {
    open: () => ({ read: () => filesRead.opened.then(() => batches.shift() ?? (otherRead.open(), 'end')) }),
  };

  const starts: number[] = [];
  const sink: Sink<{ start: number }> = {
    openWriter: () => ({ write: (windows) => void starts.push(...windows.map(({ start }) => start)) }),
  };
  const job = defineJob('overtaking', (job) => {
    const time = (event: Event) => event.time;
    const count = (id: string, stream: Stream<unknown>) =>
      stream
        .keyBy(() => 0)
        .window(tumbling(10))
        .count(id);
    const counts = count('first', job.from('files', slowToEnd, { time }));
    count('second', counts.union(job.from('ahead', ahead, { time }))).to('out', sink);
  });
  const result = await runJob(job, { state: path.join(folder, 'state'), log: { info() {}, warn() {} } });
  expect(result).toEqual({ status: 'finished' });
  expect(starts).toEqual([0, 1000]);
});

function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

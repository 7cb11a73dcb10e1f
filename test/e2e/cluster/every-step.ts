// A job with each kind of step and edge, whose output does not depend on how its inputs interleave.
import fs from 'node:fs';
import { defineJob, files, session, sideOutput, sliding, state, tumbling } from 'tailrace';

type Event = { user: string; at: number; cents: number };

/** One writer, which shares memory with its committer. It publishes a file for each checkpoint. */
function ledger(folder: string) {
  const opened = new Set<number>();
  return {
    openCommitter({ attempt }: { attempt: number }) {
      opened.add(attempt);
      fs.mkdirSync(folder, { recursive: true });
      return {
        commit: ({ checkpointId, staged }: { checkpointId: number; staged: readonly string[] }) =>
          fs.writeFileSync(`${folder}/${checkpointId}.jsonl`, staged.join('')),
      };
    },
    openWriter({ attempt }: { attempt: number }) {
      if (!opened.has(attempt)) throw new Error('The committer is in another process.');
      const lines: string[] = [];
      return {
        write: (records: readonly unknown[]) =>
          records.forEach((it) => lines.push(`${JSON.stringify(it)}\n`)),
        prepare: () => lines.splice(0).join('') || undefined,
      };
    },
  };
}

export default defineJob('every step', (job) => {
  const read = (name: string) =>
    job.from(name, files.read<Event>(`${name}/*.jsonl`), { time: (e) => e.at }).keyBy((e) => e.user);
  const [payments, refunds] = [read('payments'), read('refunds')];

  const sums = payments.window(tumbling('10s')).sum('tumbling', (e) => e.cents);
  sums.to('sums', files.write('out/sums'));
  sums
    .keyBy(() => 'all')
    .window(sliding('60s', '20s'))
    .count('sliding')
    .to('counts', ledger('out/counts'));
  payments.window(session('2s')).count('sessions').to('visits', files.write('out/visits'));

  const runs = payments.match('runs', (p) =>
    p
      .begin('small', (e) => e.cents < 100)
      .next('large', (e) => e.cents > 800)
      .within('3s'),
  );
  runs.to('matches', files.write('out/matches'));
  runs.timedOut.to('timed out', files.write('out/timed-out'));

  payments
    .connect(refunds)
    .intervalJoin('refunded', { from: 0, to: '1s' })
    .to('pairs', files.write('out/pairs'));

  const timers = payments.process('timers', {
    state: { cents: state.map<number, number>() },
    outputs: { round: sideOutput<Event>() },
    onRecord(e, ctx) {
      if (e.cents % 100 === 0) {
        // What would corrupt a channel on standard output.
        console.log('\0\0\0\u0005a round sum');
        fs.writeSync(1, Buffer.alloc(3, 0xff));
        ctx.emit('round', e);
      }
      const due = Math.ceil((e.at + 1) / 5000) * 5000;
      ctx.state.cents.set(due, (ctx.state.cents.get(due) ?? 0) + e.cents);
      ctx.setTimer(due);
    },
    onTimer: (_, ctx) => [[ctx.key, ctx.time, ctx.state.cents.get(ctx.time)]],
  });
  timers.mapAsync(async (it) => it).to('fired', files.write('out/fired'));
  timers.outputs.round.to('round', files.write('out/round'));
});

// generated-job.ts, except that it waits at the event PAUSE_AT until stdin ends, and gets kill -9 at the event KILL_AT.
// So a kill falls in the middle of the input however fast the machine is.
import { text } from 'node:stream/consumers';
import { defineJob, files } from 'tailrace';
import { MAX_DELAY_MS } from '../../../examples/fraud/activity.ts';
import { findFraud } from '../../../examples/fraud/rules.ts';
import { trafficSource } from '../../../examples/fraud/traffic-source.ts';

const { SEED, USERS, PAUSE_AT, KILL_AT } = process.env;
const traffic = trafficSource({ seed: Number(SEED), users: Number(USERS) });
const goOn = text(process.stdin);

const doomed: typeof traffic = {
  async open(context) {
    console.log(context.positions.get('main')?.next ?? 0);
    const reader = await traffic.open(context);
    return {
      async read() {
        const batch = await reader.read();
        const next = batch !== 'end' && 'position' in batch ? batch.position.next : 0;
        if (next >= Number(PAUSE_AT)) await goOn;
        if (next >= Number(KILL_AT)) process.kill(process.pid, 'SIGKILL');
        return batch;
      },
    };
  },
};

export default defineJob('fraud-generated', (job) => {
  const activity = job.from('activity', doomed, { time: (e) => e.at, maxDelay: MAX_DELAY_MS });
  findFraud(activity).to('alerts', files.write('out/generated'));
});

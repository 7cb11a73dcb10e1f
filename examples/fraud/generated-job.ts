// The rules on generated traffic: tailrace run generated-job.ts
import { defineJob, files } from 'tailrace';
import { MAX_DELAY_MS } from './activity.ts';
import { findFraud } from './rules.ts';
import { trafficSource } from './traffic-source.ts';

const traffic = trafficSource({
  seed: Number(process.env.SEED ?? 1),
  users: Number(process.env.USERS ?? 1000),
});

export default defineJob('fraud-generated', (job) => {
  const activity = job.from('activity', traffic, { time: (e) => e.at, maxDelay: MAX_DELAY_MS });
  findFraud(activity).to('alerts', files.write('out/generated'));
});

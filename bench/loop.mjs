// Runs the hand-written loop of one file of workloads/.
import { Checksum } from './checksum.mjs';
import { eventAt } from './events.mjs';
import { report, settings } from './settings.mjs';
import { Stopwatch } from './stopwatch.mjs';
import * as workloads from './workloads/index.mjs';

const { workload, events: count, keys, disorderMs } = settings;
const { loop } = workloads[workload];
const stopwatch = new Stopwatch(count);
const checksum = new Checksum();

loop({ count, keys, at: (index) => (stopwatch.tick(), eventAt(index, keys, disorderMs)) }, checksum);
report(checksum);

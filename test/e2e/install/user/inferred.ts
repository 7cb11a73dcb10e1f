// Only type-checked. The compiler must be able to write a declaration of each export, without help from an import.
import {
  batchSink,
  defineJob,
  evictors,
  files,
  fromIterable,
  type JobBuilder,
  pagedSource,
  runJob,
  sideOutput,
  state,
  type Stream,
  toArray,
  triggers,
  tumbling,
} from 'tailrace';
import { kafka } from 'tailrace/kafka';
import { mysql } from 'tailrace/mysql';
import { paimon } from 'tailrace/paimon';
import { checkSink, checkSource, testJob } from 'tailrace/testing';

export type Order = { id: number; at: number };

export const source = (job: JobBuilder) => job.from('in', fromIterable<Order>([]), { time: ({ at }) => at });
export const keyed = (orders: Stream<Order>) => orders.keyBy(({ id }) => id);
export const windowed = (orders: Stream<Order>) => keyed(orders).window(tumbling('1m'));
export const counted = (orders: Stream<Order>) => windowed(orders).count('count');
export const paired = (orders: Stream<Order>) => keyed(orders).connect(keyed(orders));
export const ruled = (orders: Stream<Order>) =>
  [orders.broadcast(), keyed(orders).connect(orders.broadcast())] as const;

export const outputs = { odd: sideOutput<Order>() };
export const declared = { list: state.list<Order>(), map: state.map<string, Order>() };
export const processed = (orders: Stream<Order>) =>
  keyed(orders).process('step', { state: declared, outputs, onRecord: (_, ctx) => [ctx] });

type Start = Parameters<Parameters<ReturnType<typeof keyed>['match']>[1]>[0];
export const pattern = (p: Start) =>
  p
    .begin('first', () => true)
    .followedBy('more', () => true)
    .oneOrMore();
export const matched = (orders: Stream<Order>) => keyed(orders).match('m', (p) => pattern(p).within('1m'));

export const csv = files.read('in.csv', { columns: { id: 'number' } });
export const sinks = [files.write<Order>('out'), toArray<Order>([])] as const;
export const test = testJob(defineJob('job', source));
export const functions = {
  ...files,
  ...state,
  triggers,
  evictors,
  batchSink,
  pagedSource,
  runJob,
  checkSink,
  checkSource,
};
export const connectors = {
  kafka,
  mysql,
  paimon,
  methods: [{ ...kafka }, { ...mysql }, { ...paimon }] as const,
};

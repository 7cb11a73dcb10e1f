import type { Plan } from '../runtime/plan.ts';
import type { Errand } from '../runtime/sink.ts';
import type { StateFileReader } from '../runtime/step-state.ts';
import { Errands } from './errands.ts';
import { type LaneExchange, LaneRunner } from './lane-runner.ts';
import { type Caller, directly, Peer, type SentError, sentError } from './peer.ts';
import type { Platform, Port } from './platform.ts';

/** What the leader does for a worker. */
export interface LeaderServices extends LaneExchange, StateFileReader {
  writeStateFile(name: string, bytes: Uint8Array): Promise<void>;
  log(level: 'info' | 'warn', message: string): void;
  fail(error: SentError): void;
}

export type LaneServices = Pick<
  LaneRunner,
  'open' | 'run' | 'checkpoint' | 'complete' | 'halt' | 'abort' | keyof LaneExchange
>;

export interface WorkerServices extends LaneServices {
  /** Resolves when the worker has loaded the job. */
  fingerprint(): string | undefined;
  close(): Promise<SentError[]>;
  runErrand(id: number, errand: Errand): Promise<unknown>;
  cancelErrand(id: number): void;
}

/** Answers the leader on a worker. Without a plan, the job has nothing for this lane but errands. */
export function serveLane(
  plan: Plan | undefined,
  index: number,
  ports: readonly (Port | undefined)[],
  newClock: Platform['newClock'],
  onClosed?: () => Promise<unknown>,
): void {
  const runner: LaneRunner | undefined =
    plan &&
    new LaneRunner(plan, index, {
      newClock,
      log: {
        info: (message) => leader.tell('log', 'info', message),
        warn: (message) => leader.tell('log', 'warn', message),
      },
      laneAt: (lane) => lanes[lane]!,
      readStateFile: (name) => leader.call('readStateFile', name),
      writeStateFile: (name, bytes) => leader.call('writeStateFile', name, bytes),
      fail: (error) => leader.tell('fail', sentError(error)),
    });
  const errands = new Errands();
  const services: WorkerServices = {
    fingerprint: () => plan?.fingerprint,
    open: (setup) => runner!.open(setup),
    run: () => runner!.run(),
    checkpoint: (id) => runner!.checkpoint(id),
    complete: (published) => runner!.complete(published),
    halt: () => runner?.halt(),
    abort: () => runner?.abort(),
    async close() {
      const failures = (await runner?.close()) ?? [];
      await onClosed?.();
      return failures.map((error) => sentError(error));
    },
    deliver: (from, stage, parcel) => runner!.deliver(from, stage, parcel),
    credit: (stage, to) => runner!.credit(stage, to),
    runErrand: (id, errand) => errands.run(id, errand),
    cancelErrand: (id) => errands.cancel(id),
  };
  const peers = ports.map((port) => port && new Peer<LeaderServices>(port, services));
  const leader = peers[0]!;
  const lanes: Caller<LaneExchange>[] = peers.map(
    (peer) => (peer as Caller<LaneExchange> | undefined) ?? directly<LaneExchange>(() => runner!),
  );
}

import { serialize } from 'node:v8';
import { TailraceError, within } from '../../../base/errors.ts';
import type { Logger } from '../../../base/log.ts';
import type { Checkpoint } from '../../../runtime/checkpoints/checkpoint.ts';
import { CheckpointLog } from '../../../runtime/checkpoints/checkpoint-log.ts';
import type { Plan } from '../../../runtime/plan.ts';
import { SavepointDesk } from '../../../savepoints/desk.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { Attempt } from '../../attempt.ts';
import type { Platform, Port } from '../../platform.ts';
import { startingLine } from '../../supervisor.ts';
import { SystemClock } from '../../system-clock.ts';
import { addressOf, leaderStageOf, subtasksOf } from '../layout.ts';
import { type LogLine, readReport, ReportWriter } from '../run-report.ts';
import type { Submission } from '../submission.ts';
import type { Channel } from './channel.ts';
import { FlinkPace, restoredCut } from './pace.ts';
import { Post } from './post.ts';
import { FlinkTransport } from './transport.ts';

/** Makes one attempt at the job, as the leader's subtask. Resolves when the job is over. */
export async function lead(
  plan: Plan,
  submission: Submission,
  store: ObjectStore,
  channel: Channel,
): Promise<void> {
  const { runId, dropsUnclaimed } = submission;
  const [post, pace] = [new Post(channel), new FlinkPace(channel)];
  const platform = flinkPlatform(plan, channel, post, pace);
  const saved = await new Promise<Buffer>((resolve) => {
    channel.on('start', (_, payload) => resolve(payload));
    channel.listen();
  });
  const report = new ReportWriter(store, runId, await readReport(store, runId));
  const log = reportingLogger(report, channel);
  // The command has dropped such nodes with its claim, and said so.
  const checkpoints = new CheckpointLog(
    store,
    plan.graph,
    dropsUnclaimed ? () => undefined : undefined,
    runId,
  );
  const savepoints = new SavepointDesk(store, checkpoints);
  const claim = (): Promise<Checkpoint> => checkpoints.claim(restoredCut(saved));
  try {
    const finished = await savepoints.attend({ signal: undefined, log }, async (signal) => {
      const restored = await within(`Job "${plan.graph.name}"`, claim);
      log.info(startingLine(restored, checkpoints, submission));
      return new Attempt(plan, checkpoints, restored, {
        ...submission,
        signal,
        log,
        platform,
        savepoints,
      }).run();
    });
    await report.write(finished ? 'finished' : 'stopped');
  } catch (error) {
    await report.write().catch(() => undefined);
    throw await explained(error, checkpoints);
  }
  pace.finish();
  for (const seat of plan.seats.slice(1)) post.finish(addressOf(seat));
  channel.send('finish');
}

function flinkPlatform(plan: Plan, channel: Channel, post: Post, pace: FlinkPace): Platform {
  const ports = subtasksOf(plan).map((subtask, index): Port | undefined => {
    if (index === 0) return undefined;
    const port = post.portTo(addressOf(subtask));
    // An errand brings megabytes of rows, so it takes the edge to the crew.
    if (index >= plan.seats.length)
      port.postMessage = (message) => channel.emit(addressOf(subtask), serialize(message));
    return port;
  });
  return {
    newClock: () => new SystemClock(),
    startWorkers(_, onDeath) {
      channel.closed.addEventListener('abort', () => {
        for (let index = 1; index < ports.length; index++) onDeath(index, channel.closed.reason as Error);
      });
      return { ports, stop: async () => undefined };
    },
    cluster: {
      pace,
      transport: new FlinkTransport(channel, leaderStageOf(plan), pace),
      cancelled: channel.closed,
    },
  };
}

function reportingLogger(report: ReportWriter, channel: Channel): Logger {
  const at = (level: LogLine['level']) => (message: string) => {
    report.add({ level, message });
    channel.send('log', level === 'warn' ? 1 : 0, Buffer.from(message));
  };
  return { info: at('info'), warn: at('warn') };
}

async function explained(error: unknown, checkpoints: CheckpointLog): Promise<unknown> {
  const takeover = await checkpoints.takeover();
  if (takeover) return takeover;
  const isFenced = error instanceof TailraceError && error.kind === 'fenced';
  if (!isFenced || !checkpoints.last) return error;
  return new TailraceError('transient', 'An earlier attempt that Flink has given up was still running.');
}

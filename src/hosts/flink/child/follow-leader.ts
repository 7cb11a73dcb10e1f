import { deserialize } from 'node:v8';
import type { Plan } from '../../../runtime/plan.ts';
import { stateFilesIn } from '../../../runtime/checkpoints/state-directory.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { serveLane } from '../../lanes/serve-lane.ts';
import { SystemClock } from '../../system-clock.ts';
import { addressOf } from '../layout.ts';
import type { Channel } from './channel.ts';
import { Rpc } from './rpc.ts';
import { FlinkTransport } from './transport.ts';

/** Runs a subtask or a pool worker under the leader's control. Returns a function that closes it. */
export function followLeader(
  plan: Plan,
  index: number,
  store: ObjectStore,
  channel: Channel,
): () => Promise<unknown> {
  const port = new Rpc(channel).portTo(addressOf(plan.subtasks[0]!));
  const subtask = plan.subtasks[index];
  const transport = subtask && new FlinkTransport(channel, subtask.stage!);
  const services = serveLane(plan, index, {
    ports: [port],
    newClock: () => new SystemClock(),
    transport,
    ...stateFilesIn(store),
  });
  if (!subtask) {
    channel.on('data', (_, payload) => {
      channel.send('taken');
      port.emit('message', deserialize(payload));
    });
    channel.on('barrier', () => channel.send('passed'));
    channel.send('ready');
  }
  channel.listen();
  return () => services.close();
}

import type { JSX } from 'preact';
import { formatDuration, formatSize } from '../../base/format.ts';
import type { RunStatus } from '../status.ts';
import { timeOfDay } from './format.ts';
import { Badge, type Column, Panel, Table, type Tone } from './parts.tsx';

type Checkpoint = RunStatus['checkpoints'][number];

const TONES: Record<Checkpoint['outcome'], Tone> = { running: 'busy', completed: 'good', failed: 'bad' };
const LISTED = 6;

export function Checkpoints({ run: { checkpoints }, now }: { run: RunStatus; now: number }): JSX.Element {
  const durationOf = ({ startedAt, durationMs = now - startedAt }: Checkpoint): number => durationMs;
  const longest = Math.max(1, ...checkpoints.map(durationOf));
  const size = (bytes: number | undefined): string => (bytes === undefined ? '' : formatSize(bytes));
  const columns: Column<Checkpoint>[] = [
    { title: 'Id', cell: ({ id }) => <b>{id}</b> },
    { title: 'Began', cell: ({ startedAt }) => timeOfDay(startedAt) },
    {
      title: 'Outcome',
      cell: ({ outcome, published }) => (
        <Badge tone={TONES[outcome]}>{published ? 'published' : outcome}</Badge>
      ),
    },
    { title: 'Took', isNumeric: true, cell: (checkpoint) => formatDuration(durationOf(checkpoint)) },
    { title: 'Size', isNumeric: true, cell: ({ bytes }) => size(bytes) },
    { title: 'Written', isNumeric: true, cell: ({ writtenBytes }) => size(writtenBytes) },
  ];
  return (
    <Panel
      title="Checkpoints"
      note={checkpoints.length > 0 ? `The longest took ${formatDuration(longest)}` : 'None yet'}
    >
      <div class="durations">
        {checkpoints.map((checkpoint) => (
          <span
            class={TONES[checkpoint.outcome]}
            title={`${checkpoint.id}: ${checkpoint.outcome}, ${formatDuration(durationOf(checkpoint))}`}
            style={{ height: `${(100 * durationOf(checkpoint)) / longest}%` }}
          />
        ))}
      </div>
      <Table
        columns={columns}
        rows={checkpoints.slice(-LISTED).reverse()}
        keyOf={({ startedAt, id }) => `${id} ${startedAt}`}
      />
    </Panel>
  );
}

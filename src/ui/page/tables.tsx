import type { ComponentChildren, JSX } from 'preact';
import { formatCount } from '../../base/format.ts';
import type { TableStatus } from '../status.ts';
import { age, count, rate } from './format.ts';
import { Badge, Bar, type Column, Panel, Table, type Tone } from './parts.tsx';

/** In the order in which tables are listed. */
const TONES: Record<TableStatus['phase'], Tone> = {
  paused: 'bad',
  copying: 'busy',
  queued: 'quiet',
  following: 'good',
  dropped: 'quiet',
};
const LISTED_STATEMENTS = 50;

const COLUMNS: Column<TableStatus>[] = [
  { title: 'Table', cell: ({ name }) => <b>{name}</b> },
  { title: 'Phase', cell: ({ phase }) => <Badge tone={TONES[phase]}>{phase}</Badge> },
  { title: 'Snapshot', cell: progressOf },
  { title: 'Rows read', isNumeric: true, cell: ({ rowsRead }) => count(rowsRead) },
  { title: 'Rate', isNumeric: true, cell: (table) => rate(table.rate) },
  { title: 'Lag', isNumeric: true, cell: ({ lagMs }) => age(lagMs) },
  { title: 'Schema changes', isNumeric: true, cell: ({ schemaChanges }) => count(schemaChanges) },
];

export function Tables({ tables }: { tables: readonly TableStatus[] }): JSX.Element | null {
  if (tables.length === 0) return null;
  const rank = ({ phase }: TableStatus): number => Object.keys(TONES).indexOf(phase);
  const rows = tables.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  return (
    <Panel title="Tables" note="Lag is the age of the oldest change that is not published">
      <Table columns={COLUMNS} rows={rows} keyOf={({ source, name }) => JSON.stringify([source, name])} />
    </Panel>
  );
}

function progressOf({ phase, copy }: TableStatus): ComponentChildren {
  if (!copy) return phase === 'following' && 'Done';
  const { rows, estimatedRows = 0 } = copy;
  // The server's estimate can be far too low.
  if (rows >= estimatedRows) return formatCount(rows, 'row');
  return (
    <span class="progress">
      <Bar share={rows / estimatedRows} tone="busy" /> {count(rows)} of about {count(estimatedRows)}
    </span>
  );
}

export function SchemaChanges({ tables }: { tables: readonly TableStatus[] }): JSX.Element | null {
  const rows = tables
    .flatMap(({ name, statements }) => statements.map((statement) => ({ name, ...statement })))
    .sort((a, b) => a.at - b.at)
    .map((row, index) => ({ ...row, index }))
    .slice(-LISTED_STATEMENTS)
    .reverse();
  if (rows.length === 0) return null;
  const columns: Column<(typeof rows)[number]>[] = [
    { title: 'Table', cell: ({ name }) => <b>{name}</b> },
    {
      title: 'At',
      cell: ({ at }) => <time>{new Date(at).toISOString().slice(0, 19).replace('T', ' ')}</time>,
    },
    { title: 'Statement', cell: ({ text }) => <code>{text}</code> },
  ];
  return (
    <Panel title="Schema changes">
      <Table columns={columns} rows={rows} keyOf={({ index }) => String(index)} />
    </Panel>
  );
}

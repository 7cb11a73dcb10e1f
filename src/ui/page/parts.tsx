import type { ComponentChildren, JSX } from 'preact';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Panel(props: { title: string; note?: string; children: ComponentChildren }): JSX.Element {
  return (
    <section aria-label={props.title}>
      <h2>
        {props.title} <small>{props.note}</small>
      </h2>
      {props.children}
    </section>
  );
}

export interface Column<Row> {
  readonly title: string;
  readonly isNumeric?: boolean;
  readonly cell: (row: Row) => ComponentChildren;
}

interface TableProps<Row> {
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  readonly keyOf: (row: Row) => string;
}

export function Table<Row>({ columns, rows, keyOf }: TableProps<Row>): JSX.Element {
  const classOf = ({ isNumeric }: Column<Row>): string | undefined => (isNumeric ? 'numeric' : undefined);
  return (
    <div class="scrolls" tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th class={classOf(column)}>{column.title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td class={classOf(column)} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** `share` is from 0 to 1. */
export function Bar({ share, tone }: { share: number; tone: Tone }): JSX.Element {
  return (
    <span class="bar">
      <span class={tone} style={{ width: `${share * 100}%` }} />
    </span>
  );
}

/** The newest value is at the right. */
export function Sparkline({ values }: { values: readonly number[] }): JSX.Element {
  const highest = Math.max(...values) || 1;
  const line = values.map((value, index) => `${index},${1 - (0.9 * value) / highest}`).join(' ');
  const last = Math.max(1, values.length - 1);
  return (
    <svg class="sparkline" viewBox={`0 0 ${last} 1`} preserveAspectRatio="none" aria-hidden="true">
      <polygon points={`0,1 ${line} ${last},1`} />
      <polyline points={line} />
    </svg>
  );
}

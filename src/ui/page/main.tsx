import { render } from 'preact';
import type { Status } from '../status.ts';
import { Dashboard } from './dashboard.tsx';

const [POLL_MS, TIMEOUT_MS] = [1000, 10_000];

const root = document.body.appendChild(document.createElement('main'));
let status: Status | undefined;

async function fetchStatus(): Promise<Status> {
  const response = await fetch('status.json', { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return (await response.json()) as Status;
}

/** When the job stops answering, its last metrics stay, and the page says so. */
async function refresh(): Promise<void> {
  const answer = await fetchStatus().catch(() => undefined);
  status = answer ?? status;
  setTimeout(() => void refresh(), POLL_MS);
  document.title = status?.run ? `${status.run.job} · Tailrace` : 'Tailrace';
  render(<Dashboard status={status} isAnswering={answer !== undefined} />, root);
}

await refresh();

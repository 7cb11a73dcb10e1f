import { seal, unseal } from '../../runtime/checkpoints/sealed-file.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { RunResult } from '../run-result.ts';

// A run on Flink tells the command that follows it how it is doing through a file in its state directory.

const FOLDER = 'flink';
const FORMAT = { name: 'run report', magic: 'TRRR', version: 1 };
const LINES_KEPT = 1000;

export interface LogLine {
  readonly level: 'info' | 'warn';
  readonly message: string;
}

export interface RunReport {
  /** How many lines the run has logged, of which `lines` are the last. */
  readonly logged: number;
  readonly lines: readonly LogLine[];
  readonly status?: RunResult['status'];
}

export async function readReport(state: ObjectStore, runId: string): Promise<RunReport> {
  const key = `${FOLDER}/${runId}`;
  const file = await state.read(key);
  return (file && (unseal(FORMAT, file, state.locate(key)) as RunReport)) ?? { logged: 0, lines: [] };
}

export async function deleteReports(state: ObjectStore): Promise<void> {
  for (const name of await state.list(FOLDER)) await state.delete(`${FOLDER}/${name}`);
}

/** Goes on with the report of an earlier attempt. Lines that come during a write share the next one. */
export class ReportWriter {
  #writing: Promise<void> = Promise.resolve();
  #written: RunReport;

  constructor(
    private readonly state: ObjectStore,
    private readonly runId: string,
    private report: RunReport,
  ) {
    this.#written = report;
  }

  add(line: LogLine): void {
    const { logged, lines } = this.report;
    this.report = { logged: logged + 1, lines: [...lines, line].slice(-LINES_KEPT) };
    // The next write has this line too, and a state directory that fails stops the next checkpoint.
    this.write().catch(() => undefined);
  }

  write(status?: RunReport['status']): Promise<void> {
    if (status) this.report = { ...this.report, status };
    const writeNewest = async (): Promise<void> => {
      const { report } = this;
      if (report !== this.#written) await this.state.write(`${FOLDER}/${this.runId}`, seal(FORMAT, report));
      this.#written = report;
    };
    return (this.#writing = this.#writing.then(writeNewest, writeNewest));
  }
}

import { randomUUID } from 'node:crypto';
import { located } from '../../base/errors.ts';
import { displayName, tableId, type TableName } from '../../table/schema.ts';
import { type Finding, findingsOf } from '../contracts/findings.ts';
import {
  memoriesOf,
  type SavedSink,
  stagedTables,
  type StoredSchema,
  type TableMemory,
} from '../contracts/staged.ts';
import { type TableEvent, takesOver } from '../contracts/table-event.ts';
import type { SinkTable, TableOwner } from '../contracts/table-sink.ts';
import type { Followed } from '../evolution/evolution.ts';
import { SchemaDecisions } from '../evolution/schema-policy.ts';
import { TableStage } from '../write/table-stage.ts';
import type { Pipeline } from './pipeline.ts';

/** Finds what the sink would refuse when it resumes from a checkpoint. It makes the writer's checks, and writes nothing. */
export class ResumeCheck {
  readonly #memories: ReadonlyMap<string, TableMemory>;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly saved: SavedSink & { readonly stateId: string } = {
      stateId: randomUUID(),
      receipt: undefined,
      pending: [],
    },
  ) {
    this.#memories = memoriesOf(saved);
  }

  /** `events` are the first that the source will send for the table. */
  async check(name: TableName, events: readonly TableEvent[]): Promise<Finding[]> {
    const { stateId, receipt } = this.saved;
    const id = tableId(name);
    const pending = this.saved.pending.flatMap((staged) =>
      stagedTables(staged).flatMap((it) => (tableId(it.name) === id ? [{ ...it, token: staged.token }] : [])),
    );
    const steps = pending.flatMap((it) => it.steps);
    // A commit that takes the table over or drops it works whatever the table holds.
    if (pending.some(({ adopts }) => adopts !== undefined) || steps.some(({ kind }) => kind === 'drop'))
      return [];
    const isTakenOver = events[0] !== undefined && takesOver(events[0]);
    const owner = { stateId, receipt: receipt?.tables.get(id), pending };
    const ofHistory = isTakenOver ? [] : await findingsOf(() => this.#requireOwn(name, owner));
    if (ofHistory.length > 0) {
      const kind = receipt === undefined && pending.length === 0 ? 'fresh-state' : undefined;
      return ofHistory.map((finding) => ({ ...finding, kind, subject: displayName(name) }));
    }
    return findingsOf(async () => {
      const table = this.pipeline.sink.table(name, events.find((event) => event.kind === 'define')?.table);
      const [stored, stage] = [await table.latestSchema(), new TableStage(table, () => 0)];
      if (stored) await stage.open(stored, undefined);
      const memory = this.#memories.get(id);
      // Only a resync gets past a list of files that cannot be read.
      const isResynced = memory?.held || events.some((it) => it.kind === 'define' && it.copy);
      if (stored && !isResynced) await stage.storedRuns();
      const schema =
        [...steps, ...(memory?.held ?? [])].findLast((step) => step.kind === 'write')?.schema ?? stored;
      this.#plan(table, schema, schema && memory, events);
    });
  }

  async #requireOwn(name: TableName, owner: TableOwner): Promise<void> {
    const table = this.pipeline.sink.table(name);
    const schema = await table.latestSchema();
    if (!schema && owner.receipt?.memory?.followed === false) return;
    const conflict = await table.findConflict(owner, schema);
    if (conflict) throw schema ? conflict : located(displayName(name), conflict);
  }

  #plan(
    table: SinkTable,
    schema: StoredSchema | undefined,
    followed: Followed | undefined,
    events: readonly TableEvent[],
  ): void {
    const { policy, sink } = this.pipeline;
    for (const event of events) {
      const decisions = new SchemaDecisions(policy, event, sink.name);
      if (event.kind === 'define') {
        const plan = table.plan(
          schema,
          followed,
          event.copy?.isPartial ? { ...event, copy: undefined } : event,
          decisions,
        );
        [schema, followed] = [plan.schema, plan];
      } else if (schema && (event.kind === 'truncate' || event.kind === 'drop')) {
        const isAllowed = decisions.allow(`${event.kind}.table`, `${event.kind} the table`, '');
        if (isAllowed && event.kind === 'drop' && !policy.tags) [schema, followed] = [undefined, undefined];
      }
    }
  }
}

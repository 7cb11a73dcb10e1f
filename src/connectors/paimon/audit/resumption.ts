import { TailraceError } from '../../../base/errors.ts';
import type { Followed } from '../../../cdc/evolution.ts';
import { findingsOf } from '../../../cdc/findings.ts';
import { SchemaPolicy } from '../../../cdc/schema-policy.ts';
import { displayName, type Finding, tableId, type TableName } from '../../../cdc/schema.ts';
import { isForced, type TableEvent } from '../../../cdc/table-event.ts';
import { Verdicts } from '../../../cdc/verdicts.ts';
import { History, type Owner, tableGone } from '../commit/history.ts';
import { type StagedTable, stagedTables, type TableMemory } from '../commit/messages.ts';
import { requireStaged } from '../commit/table-commit.ts';
import { type SchemaFile, TOKEN_PROPERTY } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { TableProperties } from '../options.ts';
import { type PaimonSinkOptions, TAKE_OVER } from '../sink.ts';
import { planTable } from '../table-plan.ts';
import { Threads } from '../threads/threads.ts';
import { Warehouse } from '../warehouse.ts';
import { TableStage } from '../write/table-stage.ts';
import { memoriesOf, type SavedSink } from './warehouse-view.ts';

/** A checkpoint's part of the sink, and the id of the state that has it. */
export interface SavedOwner extends SavedSink {
  readonly stateId: string;
}

/** What the sink would refuse as it goes on from a checkpoint. It puts the sink's own questions, and writes nothing. */
export class Resumption {
  readonly #warehouse: Warehouse;
  readonly #properties: TableProperties;
  readonly #owner: Owner;
  readonly #memories: ReadonlyMap<string, TableMemory>;

  constructor(
    private readonly options: PaimonSinkOptions,
    private readonly saved: SavedOwner,
  ) {
    this.#warehouse = new Warehouse(options.warehouse, options.s3);
    this.#properties = new TableProperties(options.tableProperties);
    this.#owner = { stateId: saved.stateId, takeOver: TAKE_OVER };
    this.#memories = memoriesOf(saved);
  }

  /** `events` are the first that the source will send for the table. */
  async check(name: TableName, events: readonly TableEvent[]): Promise<Finding[]> {
    const folder = this.#warehouse.folderOf(name);
    const staged = this.saved.pending
      .flatMap(stagedTables)
      .filter((it) => tableId(it.name) === tableId(name));
    const steps = staged.flatMap((it) => it.steps);
    // Such a commit does not depend on what the table holds, or leaves nothing of it.
    if (staged.some(({ adopts }) => adopts !== undefined) || steps.some(({ kind }) => kind === 'drop'))
      return [];
    const isTakenOver = events[0] !== undefined && isForced(events[0]);
    const ofHistory = isTakenOver ? [] : await findingsOf(() => this.#requireHistory(name, folder, staged));
    if (ofHistory.length > 0) {
      const kind = this.saved.receipt === undefined && staged.length === 0 ? 'fresh-state' : undefined;
      return ofHistory.map((finding) => ({ ...finding, kind, subject: displayName(name) }));
    }
    return findingsOf(async () => {
      const stored = await folder.latestSchema();
      const source = events.find((event) => event.kind === 'define')?.table;
      const tools = {
        properties: this.#properties.for(source),
        threads: new Threads(undefined),
        published: () => 0,
      };
      const stage = new TableStage(folder, tools);
      if (stored) await stage.open(stored, await folder.latestSnapshot(), undefined);
      // Only a resync gets past manifests that cannot be read.
      const isResynced =
        this.#memories.get(tableId(name))?.held || events.some((it) => it.kind === 'define' && it.copy);
      if (stored && !isResynced) await stage.storedRuns();
      const unpublished = [...steps, ...(this.#memories.get(tableId(name))?.held ?? [])];
      this.#plan(unpublished.findLast((step) => step.kind === 'write')?.schema ?? stored, name, events);
    });
  }

  async #requireHistory(name: TableName, folder: TableFolder, staged: readonly StagedTable[]): Promise<void> {
    const remembered = this.saved.receipt?.tables.get(tableId(name));
    const schema = await folder.latestSchema();
    if (!schema && remembered) {
      if (remembered.memory?.followed === false) return;
      throw new TailraceError('state', `${displayName(name)}: ${tableGone(folder, this.#owner).message}`);
    }
    if (remembered?.needsResync)
      throw new TailraceError('state', `${folder.label} lacks a commit that was given up; ${TAKE_OVER}`);
    const history = await History.read(folder, this.#owner, remembered?.adopted);
    const { own } = history;
    const token = own?.properties?.[TOKEN_PROPERTY];
    // What is pending may have been published, in whole or in part.
    if (own && token && this.saved.pending.some((it) => token.startsWith(it.token)))
      return history.requireEndsWith({ identifier: own.commitIdentifier, token });
    history.requireEndsWith(remembered?.lastCommit);
    for (const step of staged.flatMap(({ steps }) => steps)) {
      if (step.kind !== 'write' || step.data.length === 0) continue;
      const written = step.schema ?? schema!;
      await requireStaged(folder, schema ?? written, { ...step, schema: written });
    }
  }

  #plan(first: SchemaFile | undefined, name: TableName, events: readonly TableEvent[]): void {
    const { schemaPolicy = new SchemaPolicy(), partitionKeys = new Map<string, string[]>() } = this.options;
    const wishes = { properties: this.#properties, partitionKeys };
    let schema = first;
    let followed: Followed | undefined = first && this.#memories.get(tableId(name));
    for (const event of events) {
      const verdicts = new Verdicts(schemaPolicy, event, isForced(event));
      if (event.kind === 'define') {
        const definition = event.copy?.isPartial ? { ...event, copy: undefined } : event;
        const plan = planTable(schema, followed, definition, wishes, verdicts);
        [schema, followed] = [plan.schema, plan];
      } else if (schema && (event.kind === 'truncate' || event.kind === 'drop')) {
        const isAllowed = verdicts.allow(`${event.kind}.table`, `${event.kind} the table`, '');
        if (isAllowed && event.kind === 'drop' && !schemaPolicy.tags)
          [schema, followed] = [undefined, undefined];
      }
    }
  }
}

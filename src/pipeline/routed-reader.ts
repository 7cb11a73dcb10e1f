import type { Inheritances } from '../cdc/routing/inherited-rules.ts';
import { Router, type SavedRouting } from '../cdc/routing/router.ts';
import { hasRules } from '../cdc/routing/rules.ts';
import type { TracedRows } from '../cdc/routing/traced-rows.ts';
import { type Behavior } from '../cdc/schema-policy.ts';
import type { TableName } from '../cdc/schema.ts';
import type { ChangeEvent } from '../cdc/table-event.ts';
import type { MySqlOptions } from '../connectors/mysql/options.ts';
import { type BatchReader, openBatchReader } from '../connectors/mysql/read/batch-reader.ts';
import type { MySqlPosition } from '../connectors/mysql/read/position.ts';
import { MAIN_SPLIT, type SourceBatch, type SourceContext } from '../runtime/contracts/source.ts';
import type { TableWatch } from '../runtime/figures.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import { openFunctions } from './functions.ts';
import { InheritanceFile } from './inheritance-file.ts';
import { readSavedState } from './saved-state.ts';
import { mirroringCopy, withheldDrops } from './start-mirroring.ts';

export interface PipelinePosition extends MySqlPosition {
  readonly routing?: SavedRouting;
  /** Absent before version 3. */
  readonly behavior?: Behavior;
}

/** MySQL's changes, transformed and routed. That is part of the source, because a merged table can need its rows again. */
export class RoutedReader {
  private constructor(
    private readonly reader: BatchReader,
    private readonly router: Router,
    private readonly behavior: Behavior,
    private opening: readonly ChangeEvent[],
    private readonly closeFunctions: () => Promise<void>,
  ) {}

  /** `options` take the place of the pipeline's own. A reader that only compares has no `state`. */
  static async open(
    pipeline: Pipeline,
    options: MySqlOptions,
    context: SourceContext<PipelinePosition>,
    state?: ObjectStore,
    trace?: (rows: TracedRows) => void,
  ): Promise<RoutedReader> {
    const { rules, sink } = pipeline;
    const { schemaPolicy: policy, partitionKeys = new Map() } = sink;
    // A comparison fills no table.
    const log = options.audit ? { info: () => undefined, warn: () => undefined } : context.log;
    const position = context.positions.get(MAIN_SPLIT);
    const inherited =
      !position?.routing && rules.transforms.length > 0
        ? await new InheritanceFile(pipeline).read()
        : undefined;
    const router = new Router(
      rules,
      { policy, partitionKeys, log, canCopy: !('archive' in options.from) },
      trace,
      inherited,
    );
    const copyAll = state && mirroringCopy(pipeline, position, log);
    const saved = copyAll && (await readSavedState(state, pipeline.name));
    const closeFunctions = await openFunctions(pipeline);
    let reader: BatchReader | undefined;
    try {
      reader = await openBatchReader(
        { ...options, copyAll, capture: { ...options.capture, withOrigins: hasRules(rules) } },
        context,
      );
      const { catalog, copying } = reader;
      const tables = {
        defined: catalog.tables.map(({ schema }) => schema),
        copying,
        waiting: catalog.waitingNames,
      };
      const drops = saved ? withheldDrops(pipeline, saved, [...tables.defined, ...tables.waiting]) : [];
      // The tables may be far from the source's, so the sink must hear of them only with their copy.
      const defined = router
        .open(tables, position)
        .filter((it) => !copyAll || it.kind !== 'define' || it.copy);
      const opening = [...defined, ...drops];
      reader.copyAgain(router.due);
      return new RoutedReader(reader, router, policy.behavior, opening, closeFunctions);
    } catch (error) {
      await Promise.allSettled([reader?.close(), closeFunctions()]);
      throw error;
    }
  }

  /** The source tables whose changes are passed over, until they can be copied. */
  get waiting(): TableName[] {
    return this.reader.catalog.waitingNames;
  }

  get inherited(): Inheritances | undefined {
    return this.router.saved?.inherited;
  }

  get tableWatch(): TableWatch {
    return this.reader.tableWatch;
  }

  async read(): Promise<SourceBatch<ChangeEvent, PipelinePosition>> {
    const { reader, router } = this;
    const batch = await reader.read();
    for (const derivation of reader.catalog.derivations.splice(0)) router.derive(derivation);
    const records = this.opening.concat(router.route(batch.records, Date.now()));
    this.opening = [];
    const { due, saved: routing } = router;
    reader.copyAgain(due);
    if (!('position' in batch)) return { ...batch, records };
    const position = Object.freeze({ ...batch.position, routing, behavior: this.behavior });
    return { ...batch, records, position, caughtUp: batch.caughtUp && due.length === 0 };
  }

  async close(): Promise<void> {
    await this.reader.close().finally(this.closeFunctions);
  }
}

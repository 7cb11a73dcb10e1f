import { located, TailraceError, within } from '../base/errors.ts';
import { type BadRecord, type DeadLetter, letterOf, stoppedBy } from '../operators/dead-letters.ts';
import type { Opened, SplitNews } from '../operators/time/source-head.ts';
import { decodeValue, encodeValue } from '../state/values/value-codec.ts';
import type { SourceState } from './checkpoints/checkpoint.ts';
import type { Closer } from './closer.ts';
import type { TableWatch } from './figures.ts';
import { labelOf, type SourceNode } from './graph.ts';
import { MAIN_SPLIT, type SourceBatch, type SourceContext, type SourceReader } from './contracts/source.ts';

type InputContext = Omit<SourceContext<unknown>, 'positions' | 'reject'> & {
  readonly hasDeadLetters: boolean;
};

/**
 * Drives one source, one read at a time. A position counts only once its batch is taken, so a
 * checkpoint can be cut at any moment, whatever a waiting read is doing.
 */
export class SourceInput {
  /** Nothing more will be read in this attempt. */
  done = false;
  /** The records taken so far end at no position, so a barrier must wait. */
  midTransaction = false;
  /** Of the splits that have moved: encoded bytes, or a frozen position, which can wait for the checkpoint to be encoded. */
  readonly #positions = new Map<string, Uint8Array | { frozen: unknown }>();
  /** By checkpoint. A cluster can have the next one cut before it is known that the last is published. */
  readonly #cuts = new Map<number, { positions: SourceState['positions']; onPublished?: () => void }>();
  #reading = false;
  #arrived: { batch: unknown } | { error: unknown } | undefined;

  private constructor(
    readonly node: SourceNode,
    private readonly reader: SourceReader<unknown>,
    private readonly context: InputContext,
    private readonly restored: SourceState | undefined,
    /** They go with the next batch. */
    private readonly letters: DeadLetter[],
  ) {}

  static open(
    node: SourceNode,
    context: InputContext,
    restored: SourceState | undefined,
    closer: Closer,
  ): Promise<SourceInput> {
    return within(labelOf(node), async () => {
      const positions = decoded(restored?.positions ?? new Map());
      const { hasDeadLetters, ...common } = context;
      const letters: DeadLetter[] = [];
      const reject = (bad: BadRecord): void => {
        if (!hasDeadLetters) throw stoppedBy(bad);
        letters.push(letterOf(node.id, bad));
      };
      const reader = closer.add(labelOf(node), await node.source.open({ ...common, positions, reject }));
      return new SourceInput(node, reader, context, restored, letters);
    });
  }

  get opened(): Opened {
    const { splits, instance } = this.context;
    return {
      splits: this.reader.splits,
      dealt: instance.count > 1 ? splits : undefined,
      isBounded: this.reader.bounded,
    };
  }

  get tables(): TableWatch | undefined {
    return this.reader.tableWatch;
  }

  /** What has arrived, if anything. Otherwise it starts a read, which calls `wake` when it ends. */
  poll(wake: () => void): SplitNews<unknown> | 'end' | undefined {
    const arrived = this.#arrived;
    if (!arrived) {
      if (!this.#reading) void this.#read().then(wake);
      return undefined;
    }
    this.#arrived = undefined;
    try {
      if ('error' in arrived) throw arrived.error;
      this.tables?.taken();
      return this.#take(arrived.batch);
    } catch (error) {
      throw located(labelOf(this.node), error);
    }
  }

  /** For a checkpoint, the positions that have moved in this attempt. */
  cut(checkpointId: number): SourceState['positions'] {
    const positions = new Map<string, Uint8Array>();
    for (const [split, at] of this.#positions) {
      positions.set(split, 'frozen' in at ? encodeValue(at.frozen, `${labelOf(this.node)}: position`) : at);
    }
    this.#cuts.set(checkpointId, { positions, onPublished: this.tables?.cut() });
    return positions;
  }

  /** Tells the reader that a checkpoint is complete. */
  async checkpointed(checkpointId: number): Promise<void> {
    const { positions: cut, onPublished } = this.#cuts.get(checkpointId)!;
    this.#cuts.delete(checkpointId);
    onPublished?.();
    const positions = (): Map<string, unknown> =>
      decoded(new Map([...(this.restored?.positions ?? []), ...cut]));
    await within(labelOf(this.node), () => this.reader.checkpointed?.(positions()));
  }

  async #read(): Promise<void> {
    this.#reading = true;
    try {
      this.#arrived = { batch: await this.reader.read() };
    } catch (error) {
      this.#arrived = { error };
    }
    this.#reading = false;
  }

  #take(result: unknown): SplitNews<unknown> | 'end' {
    if (result === 'end') {
      if (this.midTransaction) throw breach('ended after a midTransaction batch');
      if (this.letters.length > 0) throw breach('rejected a record and then ended, with no position past it');
      this.done = true;
      return result;
    }
    const given = result as SourceBatch<unknown> | null | undefined;
    if (!given || !Array.isArray(given.records)) throw breach('returned no batch');
    const batch = this.letters.length > 0 ? { ...given, deadLetters: this.letters.splice(0) } : given;
    this.midTransaction = 'midTransaction' in batch && batch.midTransaction;
    if (this.midTransaction) return { ...batch, caughtUp: false };
    if (!('position' in batch) || batch.position === undefined)
      throw breach('returned a batch without a position');
    const { position, split = MAIN_SPLIT, caughtUp = false } = batch;
    this.#positions.set(
      split,
      Object.isFrozen(position) ? { frozen: position } : encodeValue(position, 'position'),
    );
    this.done = caughtUp && this.context.untilCaughtUp;
    return this.node.source.hasTransactions && !batch.transactionEnds
      ? { ...batch, transactionEnds: [batch.records.length] }
      : batch;
  }
}

function decoded(positions: SourceState['positions']): Map<string, unknown> {
  return new Map([...positions].map(([split, at]) => [split, decodeValue(at)]));
}

function breach(what: string): TailraceError {
  return new TailraceError(
    'config',
    `read() ${what}. Return { records, position }, with no records if the input is quiet, and 'end' when it is over.`,
  );
}

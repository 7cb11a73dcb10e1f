import { refusal, within } from '../../base/errors.ts';
import { decodeValue, encodeValue } from '../../state/values/value-codec.ts';
import type { PendingCommit, SinkState } from './checkpoint.ts';
import type { Closer } from '../closer.ts';
import { labelOf, type SinkNode } from '../graph.ts';
import type { SinkCommitter, SinkContext } from '../contracts/sink.ts';

/** Remembers what one sink has staged, and publishes it in order once its checkpoint is durable. */
export class Publisher {
  /** The id of the checkpoint that was last published. */
  published = 0;
  #receipt: Uint8Array | undefined;
  readonly #pending: PendingCommit[];

  private constructor(
    private readonly node: SinkNode,
    private readonly committer: SinkCommitter | undefined,
    restored: SinkState | undefined,
  ) {
    this.#receipt = restored?.receipt;
    this.#pending = [...(restored?.pending ?? [])];
  }

  static async open(
    node: SinkNode,
    context: SinkContext,
    restored: SinkState | undefined,
    closer: Closer,
  ): Promise<Publisher> {
    const committer = await within(labelOf(node), () => node.sink.openCommitter?.(context));
    if (committer) closer.add(labelOf(node), committer);
    return new Publisher(node, committer, restored);
  }

  /** The encoded result of the last commit. */
  get receipt(): Uint8Array | undefined {
    return this.#receipt;
  }

  /** Adds what the writers staged for a checkpoint, and returns what that checkpoint must save. */
  stage(checkpointId: number, staged: readonly Uint8Array[]): SinkState {
    if (staged.length > 0) this.#pending.push({ checkpointId, staged });
    return { kind: 'sink', receipt: this.#receipt, pending: [...this.#pending] };
  }

  settle(): Promise<void> {
    return within(labelOf(this.node), () => this.committer?.settle?.());
  }

  /** Returns whether there was anything to publish. */
  publishThrough(completedId: number): Promise<boolean> {
    return within(labelOf(this.node), async () => {
      const due = this.#pending.filter(({ checkpointId }) => checkpointId <= completedId);
      for (const { checkpointId, staged } of due) {
        if (!this.committer) {
          throw refusal('it has staged output but no openCommitter() to publish it. Add one.');
        }
        const commit = {
          checkpointId,
          staged: staged.map(decodeValue),
          receipt: this.#receipt && decodeValue(this.#receipt),
        };
        this.#receipt = encodeValue(await this.committer.commit(commit), 'receipt');
        this.#pending.shift();
        this.published = checkpointId;
      }
      return due.length > 0;
    });
  }
}

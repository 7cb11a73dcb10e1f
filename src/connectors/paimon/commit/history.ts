import { stateError, TailraceError } from '../../../base/errors.ts';
import type { CommitMark } from '../../../replication/contracts/staged.ts';
import type { Author } from '../destination.ts';
import { changesRows, isOfState, type Snapshot, TOKEN_PROPERTY } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';

/** The state that writes to a table. */
type Owner = Pick<Author, 'stateId' | 'takeOver'>;

/** The newest snapshots of a table, as one state sees them. */
export class History {
  private constructor(
    private readonly folder: TableFolder,
    private readonly owner: Owner,
    readonly latest: Snapshot | undefined,
    /** The newest snapshot that this state committed. */
    readonly own: Snapshot | undefined,
    /** A snapshot after that in which someone else changed rows. */
    private readonly foreignWrite: Snapshot | undefined,
    private readonly adopted: number | undefined,
  ) {}

  /** It ignores the snapshots up to the id `adopted`, at which this state took the table over. */
  static async read(folder: TableFolder, owner: Owner, adopted?: number): Promise<History> {
    const latest = await folder.latestSnapshot();
    let foreignWrite: Snapshot | undefined;
    let own: Snapshot | undefined;
    for (let at = latest; at && at.id > (adopted ?? 0); at = await folder.snapshot(at.id - 1)) {
      if (isOfState(at, owner.stateId)) {
        own = at;
        break;
      }
      if (changesRows(at)) foreignWrite = at;
    }
    // A purge puts a snapshot in the place of ours, and may have expired that one since the newest was read.
    if (!own && latest && (await folder.hasSnapshot(latest.id + 1)))
      return History.read(folder, owner, adopted);
    return new History(folder, owner, latest, own, foreignWrite, adopted);
  }

  /**
   * The snapshot of this very commit, which need not be the newest, since several can be pending at once. It is
   * `'expired'` if only a later commit of the state shows that it was made.
   */
  async find(commit: CommitMark): Promise<Snapshot | 'expired' | undefined> {
    const { own } = this;
    if (!own) return undefined;
    let snapshot: Snapshot | undefined = own;
    for (; snapshot; snapshot = await this.folder.snapshot(snapshot.id - 1)) {
      if (!isOfState(snapshot, this.owner.stateId)) continue;
      if (matches(snapshot, commit)) return snapshot;
      if (snapshot.commitIdentifier < commit.identifier || stepsAfter(snapshot, commit) < 0) return undefined;
    }
    return comesAfter(own, commit) && !(await this.folder.hasSnapshot(1)) ? 'expired' : undefined;
  }

  /** Whether a later step or checkpoint of this state has been published. */
  isPast(commit: CommitMark): boolean {
    return this.own !== undefined && comesAfter(this.own, commit);
  }

  /** Undefined if the table holds just what this state remembers having written. */
  conflictWith(remembered: CommitMark | undefined): TailraceError | undefined {
    const fault = this.#disagreement(remembered);
    return fault === undefined ? undefined : stateError(`${this.folder.label} ${fault}`);
  }

  requireEndsWith(remembered: CommitMark | undefined): void {
    const conflict = this.conflictWith(remembered);
    if (conflict) throw conflict;
  }

  #disagreement(remembered: CommitMark | undefined): string | undefined {
    const { latest, own } = this;
    if (!own && !remembered) {
      if (this.adopted !== undefined) return this.#otherWriter();
      if (!latest || latest.totalRecordCount === 0) return undefined;
      return (
        `already holds rows, last committed by ${latest.commitUser}, and this state has written none of them. ` +
        'The state is fresh, perhaps because the command ran from another folder. ' +
        `Point --state at the state that wrote the table; or, ${this.owner.takeOver}`
      );
    }
    if (!own || (remembered && own.commitIdentifier < remembered.identifier)) {
      return (
        `lacks the commit of checkpoint ${remembered!.identifier}, which this state made. The table was deleted, ` +
        `replaced or rolled back, or that snapshot has expired. Put the table back; or, ${this.owner.takeOver}`
      );
    }
    if (!remembered || own.commitIdentifier > remembered.identifier) {
      return (
        `has a commit of checkpoint ${own.commitIdentifier} that this state does not remember, so changes would ` +
        'be published twice. The state was rewound, or a copy of it has run. ' +
        `Point --state at the newest state; or, ${this.owner.takeOver}`
      );
    }
    if (!matches(own, remembered)) {
      return (
        `has another commit of checkpoint ${own.commitIdentifier} than this state made: a copy of the state ` +
        `has run. Point --state at that copy; or, ${this.owner.takeOver}`
      );
    }
    return this.#otherWriter();
  }

  #otherWriter(): string | undefined {
    const { foreignWrite } = this;
    return (
      foreignWrite &&
      `was changed by ${foreignWrite.commitUser} in snapshot ${foreignWrite.id} (${foreignWrite.commitKind}), ` +
        `and a table can have only one writer. Roll it back to snapshot ${foreignWrite.id - 1}; or, ${this.owner.takeOver}`
    );
  }
}

export function tableGone(folder: TableFolder, takeOver: string): TailraceError {
  return stateError(
    `there is no Paimon table at ${folder.store.locate()}, where this state has one. It was deleted, or it ` +
      `was in another folder before. Put the table back; or, ${takeOver}`,
  );
}

function matches({ commitIdentifier, properties }: Snapshot, { identifier, token }: CommitMark): boolean {
  return commitIdentifier === identifier && properties?.[TOKEN_PROPERTY] === token;
}

/** The mark of one step of a checkpoint's commit. */
export function markOfStep({ identifier, token }: CommitMark, step: number): CommitMark {
  return { identifier, token: step === 0 ? token : `${token}/${step}` };
}

function comesAfter(snapshot: Snapshot, commit: CommitMark): boolean {
  return snapshot.commitIdentifier > commit.identifier || stepsAfter(snapshot, commit) > 0;
}

/** By how many steps of one commit the snapshot follows the mark. NaN if it is of another commit. */
function stepsAfter({ commitIdentifier, properties }: Snapshot, { identifier, token }: CommitMark): number {
  const [own, ownStep = 0] = properties?.[TOKEN_PROPERTY]?.split('/') ?? [];
  const [marked, markedStep = 0] = token.split('/');
  return commitIdentifier === identifier && own === marked ? Number(ownStep) - Number(markedStep) : NaN;
}

import { stateError, type TailraceError } from '../../../base/errors.ts';
import type { CommitMark, TableReceipt } from '../../../replication/contracts/staged.ts';
import {
  ancestry,
  currentSnapshot,
  type Metadata,
  OWN,
  OWN_VERSION,
  type Properties,
  type Snapshot,
} from '../format/metadata.ts';

// A table's properties say which state committed last, and what. Unlike a snapshot, they outlast any engine's expiry.

/** Only so many commits can be pending at once. */
const KEPT_TOKENS = 16;

/** The properties that record a commit, which has brought the table to this metadata. */
export function propertiesOfCommit(
  metadata: Metadata,
  stateId: string,
  { identifier, token }: CommitMark,
): Properties {
  return {
    [OWN.version]: String(OWN_VERSION),
    [OWN.stateId]: stateId,
    [OWN.checkpoint]: String(identifier),
    [OWN.tokens]: [token, ...tokensOf(metadata)].slice(0, KEPT_TOKENS).join(),
    [OWN.sequenceNumber]: String(sequenceNumberOf(metadata)),
  };
}

export function tokensOf({ properties }: Metadata): string[] {
  return properties?.[OWN.tokens]?.split(',') ?? [];
}

/** That of the current snapshot, or 0. */
export function sequenceNumberOf(metadata: Metadata): number {
  return currentSnapshot(metadata)?.['sequence-number'] ?? 0;
}

export interface Owner {
  readonly stateId: string;
  /** Ends a message: how to go on with a table that is not as the state left it. */
  readonly takeOver: string;
  readonly receipt: Pick<TableReceipt, 'lastCommit'> | undefined;
  /** The tokens of later commits, which may have been made. */
  readonly pending?: readonly string[];
  /** The sequence number at which the state takes the table over. */
  readonly adopts?: number;
}

/** Undefined if the table holds just what the state remembers having written. */
export function findConflict(
  label: string,
  metadata: Metadata | undefined,
  owner: Owner,
): TailraceError | undefined {
  if (!metadata) {
    if (!owner.receipt || owner.adopts !== undefined) return undefined;
    return stateError(
      `${label} is gone. It was deleted, or it was in another place before. Put the table back; or, ${owner.takeOver}`,
    );
  }
  const fault =
    owner.adopts === undefined ? disagreement(metadata, owner) : otherWriter(metadata, owner.adopts);
  return fault === undefined ? undefined : stateError(`${label} ${fault}; or, ${owner.takeOver}`);
}

function disagreement(metadata: Metadata, { stateId, receipt, pending = [] }: Owner): string | undefined {
  const { properties = {} } = metadata;
  const remembered = receipt?.lastCommit;
  const isOwn = properties[OWN.stateId] === stateId;
  const [checkpoint, [token = '']] = [Number(properties[OWN.checkpoint]), tokensOf(metadata)];
  if (isOwn && (token === remembered?.token || pending.includes(token)))
    return otherWriter(metadata, Number(properties[OWN.sequenceNumber]));
  if (!isOwn && !remembered) {
    const summary = currentSnapshot(metadata)?.summary;
    if (!summary || summary['total-records'] === '0') return undefined;
    return (
      'already holds rows, and this state has written none of them. The state is fresh, perhaps because the command ' +
      'ran from another folder. Point --state at the state that wrote the table'
    );
  }
  if (!isOwn || checkpoint < (remembered?.identifier ?? 0))
    return `lacks the commit of checkpoint ${remembered!.identifier}, which this state made. The table was replaced, or another state has taken it over. Put the table back`;
  return (
    `has a commit of checkpoint ${checkpoint} that this state does not remember, so changes would be published twice. ` +
    'The state was rewound, or a copy of it has run. Point --state at the newest state'
  );
}

/** Only compactions may follow the snapshot with this sequence number. Those that have expired cannot be looked at. */
function otherWriter(metadata: Metadata, since: number): string | undefined {
  const history = [...ancestry(metadata)];
  const later = history.filter((snapshot) => snapshot['sequence-number'] > since);
  const reached = history[later.length]?.['sequence-number'] ?? (later.length > 0 ? since : 0);
  if (reached < since)
    return `was rolled back to before the snapshot with the sequence number ${since}. Make that one current again`;
  const write = later.findLast(changesRows);
  if (!write) return undefined;
  return (
    `was changed by another writer in snapshot ${write['snapshot-id']} (${write.summary.operation}), and a table can ` +
    'have only one writer. Roll it back to the snapshot before'
  );
}

export function changesRows({ summary }: Snapshot): boolean {
  return summary.operation === 'append'
    ? (summary['added-records'] ?? '0') !== '0'
    : summary.operation !== 'replace';
}

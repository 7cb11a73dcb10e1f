import { crc32 } from 'node:zlib';
import { TailraceError } from '../base/errors.ts';
import { decodeValue, encodeValue } from '../state/value-codec.ts';
import type { JobGraph } from './graph.ts';

/** Everything that a job needs to resume. */
export interface Checkpoint {
  readonly id: number;
  readonly job: string;
  readonly stateId: string;
  /** The run that wrote it. */
  readonly runId: string;
  /** By node id. */
  readonly nodes: ReadonlyMap<string, NodeState>;
}

export type NodeState = SourceState | SinkState;

export interface SourceState {
  readonly kind: 'source';
  /** An encoded position for each split. */
  readonly positions: ReadonlyMap<string, Uint8Array>;
}

export interface SinkState {
  readonly kind: 'sink';
  /** Encoded: what the last commit before `pending` returned. */
  readonly receipt: Uint8Array | undefined;
  /** Oldest first. */
  readonly pending: readonly PendingCommit[];
}

export interface PendingCommit {
  readonly checkpointId: number;
  /** Encoded, one from each writer. */
  readonly staged: readonly Uint8Array[];
}

// A file is "TRCK", the CRC-32 of all that follows it, the format version, then the encoded checkpoint.
const MAGIC = 'TRCK';
const VERSION = 1;
const HEADER_BYTES = 12;

export function encodeCheckpoint(checkpoint: Checkpoint): Buffer {
  const file = Buffer.concat([Buffer.alloc(HEADER_BYTES), encodeValue(checkpoint, 'checkpoint')]);
  file.write(MAGIC);
  file.writeUInt32LE(VERSION, 8);
  file.writeUInt32LE(crc32(file.subarray(8)), 4);
  return file;
}

export function decodeCheckpoint(file: Buffer, location: string): Checkpoint {
  const whole =
    file.length > HEADER_BYTES &&
    file.toString('latin1', 0, 4) === MAGIC &&
    file.readUInt32LE(4) === crc32(file.subarray(8));
  if (!whole) {
    throw new TailraceError(
      'state',
      `The newest checkpoint, ${location}, is damaged: its checksum does not match. Resuming from an older one ` +
        'would publish some output twice. Restore this file from a backup, or start again with a new state ' +
        'directory and an empty output.',
    );
  }
  const version = file.readUInt32LE(8);
  if (version !== VERSION) {
    throw new TailraceError(
      'state',
      `${location} has checkpoint format version ${version}, and this Tailrace reads version ${VERSION}. Upgrade Tailrace.`,
    );
  }
  return decodeValue(file.subarray(HEADER_BYTES)) as Checkpoint;
}

/** Refuses a checkpoint of which the job would leave something behind. */
export function checkRestorable(checkpoint: Checkpoint, graph: JobGraph, location: string): void {
  if (checkpoint.job !== graph.name) {
    throw new TailraceError(
      'state',
      `${location} holds the state of the job "${checkpoint.job}", not of "${graph.name}". Give each job a state directory of its own.`,
    );
  }
  for (const [id, { kind }] of checkpoint.nodes) {
    if (graph.nodes.some((node) => node.id === id && node.kind === kind)) continue;
    throw new TailraceError(
      'state',
      `${location} holds state for the ${kind} "${id}", and the job has no ${kind} of that name. ` +
        'Give it its name back, or start with a new state directory.',
    );
  }
}

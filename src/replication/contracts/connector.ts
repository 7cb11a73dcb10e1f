import type * as v from 'valibot';
import type { TailraceError } from '../../base/errors.ts';
import type { OptionsOf } from '../../base/option-schema.ts';
import type { ChangeSource } from './change-source.ts';
import type { TableSink } from './table-sink.ts';

/** An entry of src/pipeline/registry.ts. The name under which it is exported there is its `type` in a pipeline file. */
export interface Connector {
  readonly source?: SourceFactory;
  readonly sink?: SinkFactory;
}

/** The keys of one block of a pipeline file. */
export interface BlockSchema<Keys extends v.ObjectEntries = v.ObjectEntries> {
  /** Each key with its schema, from yaml-keys.ts. They give the checks, the types and pipeline.schema.json. */
  readonly keys: Keys;
  /** For keys of Flink CDC that are not among `keys`. The first that matches applies, and any other key is refused. */
  readonly verdicts?: readonly KeyVerdict[];
  /** For editors only: groups of optional keys, one of which must be given whole. */
  readonly requiresOneOf?: readonly (readonly string[])[];
}

/** A key is either ignored with a notice, or refused with a remedy. */
export type KeyVerdict = { readonly keys: readonly (string | RegExp)[] } & (
  { readonly notice: string } | { readonly remedy: string }
);

export interface SourceFactory<Keys extends v.ObjectEntries = v.ObjectEntries> extends BlockSchema<Keys> {
  /** Must not connect to anything, since every command that reads the file calls it. */
  create(options: OptionsOf<Keys>, block: BlockContext): ChangeSource;
  /** Whether these options ask the pipeline to end once it has caught up. */
  isBounded?(options: OptionsOf<Keys>): boolean;
}

export interface SinkFactory<Keys extends v.ObjectEntries = v.ObjectEntries> extends BlockSchema<Keys> {
  /** Must not connect to anything, since every command that reads the file calls it. */
  create(options: OptionsOf<Keys>, block: BlockContext): TableSink;
}

/** For checks that span several keys. Errors and notices get the file and line of the key. */
export interface BlockContext {
  /** The file's folder, which paths are relative to. */
  readonly folder: string;
  /** The keys that the user gave, without those that every source or sink has. */
  readonly givenKeys: readonly string[];
  /** As the user spelled it, such as `source.port`. */
  nameOf(key: string): string;
  notice(key: string, message: string): void;
  error(key: string, message: string, kind?: TailraceError['kind']): TailraceError;
  /** Throws the error for a key that is needed and not given. */
  missing(key: string): never;
  /** Runs `work`, and puts the key's place before any error. */
  at<Result>(key: string, work: () => Result): Result;
}

/** Infers the type of `options` from `keys`. */
export function defineSource<Keys extends v.ObjectEntries>(factory: SourceFactory<Keys>): SourceFactory {
  return factory as unknown as SourceFactory;
}

/** Infers the type of `options` from `keys`. */
export function defineSink<Keys extends v.ObjectEntries>(factory: SinkFactory<Keys>): SinkFactory {
  return factory as unknown as SinkFactory;
}

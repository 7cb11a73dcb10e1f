import type * as staged from '../../../replication/contracts/staged.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';

// What writer and committer tell each other, with Paimon's schemas and files in it.

export type Staged = staged.Staged<SchemaFile, ManifestEntry>;
export type StagedTable = staged.StagedTable<SchemaFile, ManifestEntry>;
export type Step = staged.Step<SchemaFile, ManifestEntry>;
export type WriteStep = staged.WriteStep<SchemaFile, ManifestEntry>;
export type TagStep = staged.TagStep<SchemaFile, ManifestEntry>;
export type TableReceipt = staged.TableReceipt<SchemaFile, ManifestEntry>;
export type Receipt = staged.Receipt<SchemaFile, ManifestEntry>;

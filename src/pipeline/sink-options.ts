import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { unsupported } from '../base/errors.ts';
import { type Behavior, parseChangeKinds, SchemaPolicy } from '../replication/evolution/schema-policy.ts';
import { parsePartitionKeys } from '../connectors/paimon/partition-key.ts';
import { isOnS3, openStore, schemeOf } from '../storage/open-store.ts';
import { HIVE_REMEDY, SINK_VERDICTS } from './flink-keys.ts';
import { readS3Options, S3_VERDICT } from './s3-options.ts';
import { anyText, oneOf, someText } from './values.ts';
import { YamlSection } from './yaml-section.ts';
import type { PaimonSinkOptions } from '../connectors/paimon/sink-options.ts';

const TABLE_PROPERTY = 'table.properties.';

/** Reads the `sink` block. Paths in it are relative to `folder`. */
export function readSinkOptions(
  sink: YamlSection,
  folder: string,
  behavior: Behavior | undefined,
): PaimonSinkOptions & { readonly schemaPolicy: SchemaPolicy } {
  sink.required('type', oneOf('paimon'));
  sink.optional('name', anyText);
  sink.optional('catalog.properties.metastore', (text, name) => {
    if (text.toLowerCase() === 'hive') throw unsupported('The Hive metastore', HIVE_REMEDY);
    return oneOf('filesystem')(text, name);
  });
  const options = {
    warehouse: sink.required('catalog.properties.warehouse', (text, name) => {
      if (/^file:/i.test(text)) return fileURLToPath(text);
      const isAddress = isOnS3(text) || schemeOf(text) !== undefined;
      return isAddress ? openStore(text).locate() : path.resolve(folder, someText(text, name));
    }),
    s3: readS3Options(sink),
    partitionKeys: sink.optional('partition.key', parsePartitionKeys),
    commitUserPrefix: sink.optional('commit.user-prefix', someText) ?? sink.optional('commit.user', someText),
    schemaPolicy: new SchemaPolicy(
      behavior,
      sink.list('include.schema.changes', parseChangeKinds)?.flat(),
      sink.list('exclude.schema.changes', parseChangeKinds)?.flat(),
    ),
    tableProperties: new Map(
      sink.keysUnder(TABLE_PROPERTY).map((key) => [key, sink.required(TABLE_PROPERTY + key, anyText)]),
    ),
  };
  sink.settleOthers([S3_VERDICT, ...SINK_VERDICTS]);
  return options;
}

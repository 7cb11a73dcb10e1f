import { refusal, unsupported } from '../../base/errors.ts';
import { type OptionsOf, parsed } from '../../base/option-schema.ts';
import { parsePartitionKeys } from '../../lake/partition-keys.ts';
import { locateWarehouse, S3_KEYS, s3OptionsOf } from '../../lake/warehouse-keys.ts';
import {
  type BlockContext,
  type Connector,
  defineSink,
  type KeyVerdict,
} from '../../replication/contracts/connector.ts';
import {
  annotated,
  anyText,
  boolean,
  oneOf,
  optional,
  parseWord,
  required,
  someText,
  texts,
  withDefault,
} from '../../replication/contracts/yaml-keys.ts';
import { openStore, type S3Options } from '../../storage/open-store.ts';
import { checkEndpoint } from '../../storage/s3/options.ts';
import type { Catalog } from './catalog/catalog.ts';
import { HadoopCatalog } from './catalog/hadoop.ts';
import { RestClient } from './catalog/rest-client.ts';
import { delegationHeaders, RestCatalog } from './catalog/rest.ts';
import { type SigningOptions } from './catalog/sigv4.ts';
import { IcebergSink } from './sink.ts';

const WAREHOUSE = 'catalog.properties.warehouse';
const URI = 'catalog.properties.uri';
const CATALOG_TYPES = ['hadoop', 'rest'] as const;
const USE_REST = "Give catalog.properties.type: rest, with the address of the catalog's REST endpoint.";

const catalogType = parsed(anyText, (text, name) => {
  if (/^(hive|glue|nessie|jdbc)$/i.test(text)) throw unsupported(`The catalog type ${text}`, USE_REST);
  return parseWord(text, name, CATALOG_TYPES);
});
const address = parsed(someText, (text, name) => checkEndpoint(text, name).replace(/\/+$/, ''));

const REST_KEYS = {
  [URI]: optional(address, 'The address of a REST catalog, without /v1.'),
  'catalog.properties.prefix': optional(
    someText,
    'The part of each path after /v1, if the catalog does not tell it.',
  ),
  'catalog.properties.credential': optional(someText, 'For OAuth2: client-id:secret.'),
  'catalog.properties.oauth2-server-uri': optional(
    address,
    'Where to get tokens. By default, from the catalog itself.',
  ),
  'catalog.properties.scope': withDefault(someText, 'catalog', 'The scope of those tokens.'),
  'catalog.properties.token': optional(someText, 'A bearer token, in place of a credential.'),
  'catalog.properties.header.*': required(texts, 'A header for every request to the catalog.'),
  'catalog.properties.rest.auth.type': optional(
    oneOf(['none', 'oauth2', 'sigv4']),
    'Only sigv4 needs saying.',
  ),
  'catalog.properties.rest.sigv4-enabled': optional(
    boolean,
    'Signs each request, as AWS Glue and S3 Tables ask.',
  ),
  'catalog.properties.rest.signing-name': withDefault(someText, 'execute-api', 'Such as glue or s3tables.'),
  'catalog.properties.rest.signing-region': optional(someText, 'Such as eu-west-1.'),
  'catalog.properties.rest.access-key-id': optional(someText, 'By default, the usual AWS credentials sign.'),
  'catalog.properties.rest.secret-access-key': optional(
    someText,
    'Write ${NAME} to take it from the environment.',
  ),
  'catalog.properties.rest.session-token': optional(someText, 'For temporary credentials.'),
};

const KEYS = {
  'catalog.properties.type': required(
    annotated(catalogType, { words: CATALOG_TYPES }),
    'hadoop is a folder, and needs no server.',
  ),
  [WAREHOUSE]: optional(
    someText,
    'For hadoop: a local folder, or s3://bucket/folder. For rest: what the catalog asks for.',
  ),
  'partition.key': optional(
    parsed(anyText, parsePartitionKeys),
    'Partitions by table, as in shop.orders:day(created),region;shop.items:bucket[16](id).',
  ),
  'table.properties.*': required(texts, 'An Iceberg table property, such as write.target-file-size-bytes.'),
  'catalog.properties.client.region': optional(someText, 'The region of the bucket.'),
  ...REST_KEYS,
  ...S3_KEYS,
};

const VERDICTS: readonly KeyVerdict[] = [
  { keys: [/^sink\.compaction\./], notice: 'Tailrace compacts its tables by itself.' },
  { keys: ['job.id.prefix'], notice: 'Tailrace knows its commits by the id of its state.' },
  {
    keys: [/^catalog\.properties\.(io-impl$|cache[.-]|clients$|lock[.-])/],
    notice: "It tunes Iceberg's Java library.",
  },
  { keys: ['catalog.properties.catalog-impl'], remedy: `Remove it. ${USE_REST}` },
  {
    keys: [/^catalog\.properties\.table-(default|override)\./],
    remedy: 'Write it as table.properties.<property>.',
  },
  {
    keys: [/^hadoop\.conf\./],
    remedy: 'A warehouse is a local folder, or on S3 with the catalog.properties.s3.* keys. Remove it.',
  },
];

type Options = OptionsOf<typeof KEYS>;

export const iceberg: Connector = {
  sink: defineSink({
    keys: KEYS,
    verdicts: VERDICTS,
    create(options, block) {
      const region = options['catalog.properties.client.region'];
      const given = s3OptionsOf(options, block);
      const s3 = region ? { region, ...given } : given;
      const open = options['catalog.properties.type'] === 'rest' ? restCatalog : hadoopCatalog;
      const properties = Object.fromEntries(options['table.properties.*']);
      return new IcebergSink({
        catalog: open(options, s3, block),
        s3,
        properties,
        partitions: options['partition.key'],
      });
    },
  }),
};

function hadoopCatalog(options: Options, s3: S3Options | undefined, block: BlockContext): Catalog {
  const misplaced = block.givenKeys.find((key) => key in REST_KEYS);
  if (misplaced)
    throw block.error(
      misplaced,
      `${block.nameOf(misplaced)} is for a REST catalog. Remove it, or give catalog.properties.type: rest.`,
    );
  const warehouse = options[WAREHOUSE] ?? block.missing(WAREHOUSE);
  return new HadoopCatalog(
    block.at(WAREHOUSE, () => openStore(locateWarehouse(warehouse, block.folder), s3)),
  );
}

function restCatalog(options: Options, s3: S3Options | undefined, block: BlockContext): Catalog {
  const credential = options['catalog.properties.credential'];
  const isSigned =
    options['catalog.properties.rest.sigv4-enabled'] ??
    options['catalog.properties.rest.auth.type'] === 'sigv4';
  const client = new RestClient({
    uri: options[URI] ?? block.missing(URI),
    warehouse: options[WAREHOUSE],
    prefix: options['catalog.properties.prefix'],
    headers: delegationHeaders([...options['catalog.properties.header.*']], s3),
    token: options['catalog.properties.token'],
    oauth:
      credential === undefined
        ? undefined
        : {
            credential,
            scope: options['catalog.properties.scope'],
            uri: options['catalog.properties.oauth2-server-uri'],
          },
    signing: isSigned ? signingOf(options, s3) : undefined,
  });
  return new RestCatalog(client, s3);
}

function signingOf(options: Options, s3: S3Options | undefined): SigningOptions {
  const accessKeyId = options['catalog.properties.rest.access-key-id'];
  const secretAccessKey = options['catalog.properties.rest.secret-access-key'];
  if (!accessKeyId !== !secretAccessKey)
    throw refusal(
      'Give both catalog.properties.rest.access-key-id and rest.secret-access-key, or neither to use the usual AWS credentials.',
    );
  const sessionToken = options['catalog.properties.rest.session-token'];
  return {
    service: options['catalog.properties.rest.signing-name'],
    region: options['catalog.properties.rest.signing-region'] ?? s3?.region,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined,
  };
}

import * as v from 'valibot';
import { refusal } from '../../../base/errors.ts';
import {
  anyText,
  type EntriesFor,
  give,
  optionsObject,
  parsed,
  parseOptions,
  someText,
} from '../../../base/option-schema.ts';
import { nameOfFolder } from '../../../lake/folder-names.ts';
import type { Columns } from '../../../lake/jobs/row-types.ts';
import {
  declaredSchema,
  TABLE_OPTIONS,
  type TableOptions,
  textValues,
} from '../../../lake/jobs/table-options.ts';
import { openStore, type S3Options } from '../../../storage/open-store.ts';
import { checkEndpoint } from '../../../storage/s3/options.ts';
import type { TableSchema } from '../../../table/schema.ts';
import { newTarget } from '../../../table/target-schema.ts';
import type { CatalogTable } from '../catalog/catalog.ts';
import { HadoopTable } from '../catalog/hadoop.ts';
import { RestClient } from '../catalog/rest-client.ts';
import { delegationHeaders, RestCatalog } from '../catalog/rest.ts';
import type { Properties } from '../format/metadata.ts';
import { propertiesForNewTable } from '../settings.ts';
import { nextShape, withStoredTypes } from '../table-schema.ts';

export interface WriteOptions<
  Given extends Columns,
  Key extends keyof Given,
  TakesChanges extends boolean,
> extends TableOptions<Given, Key, TakesChanges> {
  /** Columns, or transforms of them such as `day(created)` and `bucket[16](id)`. */
  readonly partitionBy?: readonly string[];
  /** Iceberg's table properties, such as `write.target-file-size-bytes`. */
  readonly properties?: Readonly<Record<string, string | number | boolean>>;
  /** With it, the table is given as `namespace.table`. */
  readonly catalog?: RestCatalogOptions;
}

export interface RestCatalogOptions {
  /** The catalog's address, without `/v1`. */
  readonly uri: string;
  readonly warehouse?: string;
  readonly prefix?: string;
  /** For OAuth2, as `client-id:secret`. */
  readonly credential?: string;
  readonly scope?: string;
  readonly oauth2ServerUri?: string;
  /** A fixed bearer token. */
  readonly token?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Signs requests. `service` is `glue` or `s3tables` on AWS. Without keys, the usual AWS credentials sign. */
  readonly sigv4?: {
    readonly service: string;
    readonly region?: string;
    readonly accessKey?: string;
    readonly secretKey?: string;
    readonly sessionToken?: string;
  };
}

export interface SinkSettings {
  readonly table: CatalogTable;
  readonly schema: TableSchema;
  readonly partitionBy: readonly string[] | undefined;
  readonly properties: Properties;
  readonly changes: boolean;
  readonly takeOver: boolean;
}

const [address, text] = [
  parsed(someText, (it, name) => checkEndpoint(it, name).replace(/\/+$/, '')),
  v.optional(someText),
];

const CATALOG = optionsObject({
  uri: address,
  warehouse: text,
  prefix: text,
  credential: text,
  scope: v.optional(someText, 'catalog'),
  oauth2ServerUri: v.optional(address),
  token: text,
  headers: v.optional(v.record(v.string(), anyText, give('an object of texts')), {}),
  sigv4: v.optional(
    optionsObject({ service: someText, region: text, accessKey: text, secretKey: text, sessionToken: text }),
  ),
} satisfies EntriesFor<RestCatalogOptions>);

const WRITE_OPTIONS = optionsObject({
  ...TABLE_OPTIONS,
  partitionBy: v.optional(v.array(someText, give("an array such as ['day(created)']"))),
  properties: v.optional(textValues("{ 'write-only': true }"), {}),
  catalog: v.optional(CATALOG),
} satisfies EntriesFor<WriteOptions<Columns, never, boolean>>);

export function sinkSettings(location: unknown, given: unknown): SinkSettings {
  const options = parseOptions(WRITE_OPTIONS, given, 'its second argument');
  const { catalog, s3, partitionBy } = options;
  if (typeof location !== 'string')
    throw refusal(
      "its first argument is not text. Give the table's folder, such as 'warehouse/shop/orders'.",
    );
  const store = catalog ? undefined : openStore(location, s3);
  const parts = store
    ? store.locate().split(/[/\\]/).filter(Boolean).slice(-2).map(nameOfFolder)
    : location.split(/\.(.*)/s, 2);
  const [database = '', table = ''] = parts;
  if (!database || !table)
    throw refusal(
      `"${location}" is no table. Give ${catalog ? 'namespace.table' : '<warehouse>/<database>/<table>'}.`,
    );
  const schema = declaredSchema({ database, table }, options);
  const properties = Object.fromEntries(options.properties);
  // Check Iceberg's rules now, so that a fault does not wait for the first checkpoint.
  propertiesForNewTable(properties, (name) => `properties['${name}']`);
  nextShape(undefined, newTarget(withStoredTypes(schema)), partitionBy);
  return {
    ...options,
    table: store ? new HadoopTable(store) : restCatalog(catalog!, s3).table(schema),
    schema,
    partitionBy,
    properties,
  };
}

function restCatalog(options: v.InferOutput<typeof CATALOG>, s3: S3Options | undefined): RestCatalog {
  const { uri, warehouse, prefix, token, credential, scope, oauth2ServerUri, sigv4 } = options;
  const { accessKey: accessKeyId, secretKey: secretAccessKey, sessionToken } = sigv4 ?? {};
  if (!accessKeyId !== !secretAccessKey)
    throw refusal('catalog.sigv4 needs both accessKey and secretKey, or neither.');
  const credentials =
    accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
  const client = new RestClient({
    uri,
    warehouse,
    prefix,
    token,
    headers: delegationHeaders(Object.entries(options.headers), s3),
    oauth: credential === undefined ? undefined : { credential, scope, uri: oauth2ServerUri },
    signing: sigv4 && { service: sigv4.service, region: sigv4.region ?? s3?.region, credentials },
  });
  return new RestCatalog(client, s3);
}

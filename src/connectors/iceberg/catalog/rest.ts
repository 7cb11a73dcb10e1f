import { isTransient, stateError } from '../../../base/errors.ts';
import { folderName, nameOfFolder } from '../../../lake/folder-names.ts';
import { type SinkFiles } from '../../../replication/contracts/table-sink.ts';
import { DeferredStore, type StoreFinder } from '../../../storage/deferred-store.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { openStore, type S3Options } from '../../../storage/open-store.ts';
import { displayName, tableId, type TableName } from '../../../table/schema.ts';
import {
  currentSnapshot,
  FORMAT_VERSION,
  MAIN,
  type Metadata,
  type Properties,
  type Schema,
  type Update,
} from '../format/metadata.ts';
import { plainAddress } from '../format/table-folder.ts';
import { type Catalog, type CatalogTable, type Loaded, PLACEHOLDER, requireKnownVersion } from './catalog.ts';
import type { RestClient } from './rest-client.ts';

const [NOT_FOUND, CONFLICT] = [404, 409];
/** Vended credentials last a quarter of an hour at the least. */
const RELOAD_MS = 120_000;
/** A catalog gives locations only to tables, so the files that belong to none are kept in this one. */
const OWN_TABLE = { database: 'tailrace', table: 'pipelines' };
const OWN_TABLE_SCHEMA: Schema = {
  type: 'struct',
  'schema-id': 0,
  fields: [{ id: 1, name: 'unused', required: false, type: 'string' }],
};

interface TableReply {
  readonly metadata: Metadata;
  readonly config?: Properties;
  readonly 'storage-credentials'?: readonly { readonly prefix: string; readonly config: Properties }[];
}

const segment = (name: string): string => encodeURIComponent(folderName(name));

/** The user's headers, and one that asks for credentials. A user who gives keys for S3 may lack the right to those. */
export function delegationHeaders(
  given: readonly (readonly [string, string])[],
  s3: S3Options | undefined,
): Properties {
  const delegation = s3?.accessKey ? [] : [['x-iceberg-access-delegation', 'vended-credentials'] as const];
  return Object.fromEntries([...delegation, ...given].map(([name, value]) => [name.toLowerCase(), value]));
}

/** A catalog behind Iceberg's REST protocol. A database is a namespace of one level. */
export class RestCatalog implements Catalog {
  readonly #tables = new Map<string, RestTable>();
  readonly #s3: S3Options | undefined;

  constructor(
    private readonly client: RestClient,
    s3: S3Options | undefined,
  ) {
    this.#s3 = s3;
  }

  /** Some catalogs let a table have only files with plain names, in its folder `data`. */
  get store(): SinkFiles {
    const { store } = this.table(OWN_TABLE);
    const plain = (key = ''): string =>
      `data/${key.replace(/[^a-z\d-]/gi, (char) => `_${char.charCodeAt(0).toString(16)}_`)}`;
    return {
      locate: (key) => store.locate(plain(key)),
      read: (key) => store.read(plain(key)),
      write: (key, content) => store.write(plain(key), content),
      delete: (key) => store.delete(plain(key)),
    };
  }

  async listTables(isWanted: (name: TableName) => boolean): Promise<TableName[]> {
    const names: TableName[] = [];
    for (const [namespace] of await this.#listAll<string[]>('namespaces', 'namespaces')) {
      const path = `namespaces/${encodeURIComponent(namespace!)}/tables`;
      for (const { name } of await this.#listAll<{ name: string }>(path, 'identifiers'))
        names.push({ database: nameOfFolder(namespace!), table: nameOfFolder(name) });
    }
    return names.filter(isWanted);
  }

  table(name: TableName): RestTable {
    const id = tableId(name);
    if (!this.#tables.has(id)) this.#tables.set(id, new RestTable(this.client, name, this.#s3));
    return this.#tables.get(id)!;
  }

  async check(): Promise<void> {
    await this.client.request('GET', 'namespaces');
  }

  async #listAll<Item>(path: string, field: string): Promise<Item[]> {
    let items: Item[] = [];
    for (
      let token: unknown = '', query = '';
      typeof token === 'string';
      query = `?pageToken=${encodeURIComponent(String(token))}`
    ) {
      const page = await this.client.request<Record<string, unknown>>(
        'GET',
        path + query,
        undefined,
        NOT_FOUND,
      );
      items = items.concat((page?.[field] ?? []) as Item[]);
      token = page?.['next-page-token'] || undefined;
    }
    return items;
  }
}

class RestTable implements CatalogTable, StoreFinder {
  readonly store: ObjectStore = new DeferredStore(this);
  readonly label: string;
  known: ObjectStore | undefined;
  readonly #s3: S3Options | undefined;
  readonly #tables: string;
  readonly #path: string;
  /** Where and when `known` was opened. */
  #location = '';
  #openedMs = 0;

  constructor(
    private readonly client: RestClient,
    private readonly name: TableName,
    s3: S3Options | undefined,
  ) {
    this.#s3 = s3;
    this.#tables = `namespaces/${segment(name.database)}/tables`;
    this.#path = `${this.#tables}/${segment(name.table)}`;
    this.label = `${displayName(name)} in ${client.label}`;
  }

  async load(): Promise<Loaded | undefined> {
    const reply = await this.client.request<TableReply>('GET', this.#path, undefined, NOT_FOUND);
    if (reply) return this.#accept(reply);
    this.known = undefined;
    return undefined;
  }

  async reserve(schema: Schema): Promise<Loaded> {
    const { client, name } = this;
    const existing = await this.load();
    if (existing) return existing;
    // Asking first spares a user whose namespace exists the right to create one.
    if (!(await client.request('GET', `namespaces/${segment(name.database)}`, undefined, NOT_FOUND)))
      await client.request(
        'POST',
        'namespaces',
        { namespace: [folderName(name.database)], properties: {} },
        CONFLICT,
      );
    const properties = { ...PLACEHOLDER, 'format-version': String(FORMAT_VERSION) };
    await client.request(
      'POST',
      this.#tables,
      { name: folderName(name.table), schema, properties },
      CONFLICT,
    );
    const created = await this.load();
    if (created) return created;
    throw stateError(`${this.label} was dropped as soon as it was created. Run again.`);
  }

  async commit({ metadata }: Loaded, updates: readonly Update[]): Promise<boolean> {
    const requirements = [
      { type: 'assert-table-uuid', uuid: metadata['table-uuid'] },
      { type: 'assert-current-schema-id', 'current-schema-id': metadata['current-schema-id'] },
      { type: 'assert-last-assigned-field-id', 'last-assigned-field-id': metadata['last-column-id'] },
      { type: 'assert-default-spec-id', 'default-spec-id': metadata['default-spec-id'] },
      {
        type: 'assert-ref-snapshot-id',
        ref: MAIN,
        'snapshot-id': currentSnapshot(metadata)?.['snapshot-id'] ?? null,
      },
    ];
    const identifier = { namespace: [folderName(this.name.database)], name: folderName(this.name.table) };
    // Older catalogs take only one snapshot in each update.
    const split = updates.flatMap((update): Update[] =>
      update.action === 'remove-snapshots'
        ? update['snapshot-ids'].map((id) => ({ ...update, 'snapshot-ids': [id] }))
        : [update],
    );
    try {
      return (
        (await this.client.request(
          'POST',
          this.#path,
          { identifier, requirements, updates: split },
          CONFLICT,
        )) !== undefined
      );
    } catch (error) {
      // A commit to another branch takes our sequence number, and some catalogs call that a bad request.
      const now = isTransient(error) ? undefined : await this.load();
      if (now && now.metadata['last-sequence-number'] > metadata['last-sequence-number']) return false;
      throw error;
    }
  }

  async find(): Promise<ObjectStore | undefined> {
    if (!this.known || this.#isOld) await this.load();
    return this.known;
  }

  async findOrCreate(): Promise<ObjectStore> {
    if (!(await this.find())) await this.reserve(OWN_TABLE_SCHEMA);
    return this.known!;
  }

  get #isOld(): boolean {
    return Date.now() > this.#openedMs + RELOAD_MS;
  }

  async #accept({ metadata, config, 'storage-credentials': vended = [] }: TableReply): Promise<Loaded> {
    const [credentials] = vended
      .filter(({ prefix }) => `${metadata.location}/`.startsWith(prefix))
      .sort((a, b) => b.prefix.length - a.prefix.length);
    const served = { ...(await this.client.configuration()).properties, ...config, ...credentials?.config };
    const s3 = withVended(this.#s3 ?? {}, served);
    // Some catalogs vend new credentials at each load, and each set would get a client of its own.
    if (!this.known || metadata.location !== this.#location || this.#isOld) {
      this.known = openStore(plainAddress(metadata.location), s3);
      [this.#location, this.#openedMs] = [metadata.location, Date.now()];
    }
    return { metadata: requireKnownVersion(metadata) };
  }
}

/** What the user has given counts first. */
function withVended(given: S3Options, served: Properties): S3Options {
  const credentials = given.accessKey
    ? {}
    : {
        accessKey: served['s3.access-key-id'],
        secretKey: served['s3.secret-access-key'],
        sessionToken: served['s3.session-token'],
      };
  return {
    ...given,
    ...credentials,
    endpoint: given.endpoint ?? served['s3.endpoint'],
    region: given.region ?? served['client.region'] ?? served['s3.region'],
    pathStyle: given.pathStyle ?? (served['s3.path-style-access'] === 'true' || undefined),
  };
}

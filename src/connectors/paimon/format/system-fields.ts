import { KIND_TYPE } from '../../../table/change-batch.ts';

// The columns that a data file of a primary-key table has before the table's own: a copy of the key, and a record's
// sequence number and kind.

export const KEY_PREFIX = '_KEY_';
export const KEY_FIELD_ID_BASE = 2 ** 30 - 1;

export const SEQUENCE_TYPE = { name: 'BIGINT' } as const;

export const RECORD_FIELDS = [
  { id: 2 ** 31 - 2, name: '_SEQUENCE_NUMBER', type: SEQUENCE_TYPE, nullable: false },
  { id: 2 ** 31 - 3, name: '_VALUE_KIND', type: KIND_TYPE, nullable: false },
] as const;

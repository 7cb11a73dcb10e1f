import { charsetOfCollation } from '../values/charsets.ts';
import { collationById } from '../values/collations.ts';
import type { Cursor } from '../wire/cursor.ts';

/** The settings of the connection that ran a statement, as far as they change what it means. */
export interface Session {
  /** Empty if there was none. */
  readonly database: string;
  /** The bits of `SQL_MODE`. */
  readonly sqlMode: number;
  /** The statement was written in the first, and its strings were converted to the second. */
  readonly clientCharset: string;
  readonly connectionCharset: string;
  /** collation_server and default_collation_for_utf8mb4. Undefined if Tailrace cannot name them. */
  readonly serverCollation: string | undefined;
  readonly utf8mb4Collation: string | undefined;
  readonly explicitDefaultsForTimestamp: boolean;
}

export const SQL_MODE = {
  realAsFloat: 1 << 0,
  ansiQuotes: 1 << 2,
  ansi: 1 << 18,
  noBackslashEscapes: 1 << 20,
  /** STRICT_TRANS_TABLES or STRICT_ALL_TABLES. */
  strict: 3 << 21,
  padChar: 1 << 31,
} as const;

export function hasMode({ sqlMode }: Session, mode: keyof typeof SQL_MODE): boolean {
  return (sqlMode & SQL_MODE[mode]) !== 0;
}

/** What holds where an event does not say otherwise. */
export const DEFAULT_SESSION: Session = {
  database: '',
  sqlMode: 0,
  clientCharset: 'utf8mb4',
  connectionCharset: 'utf8mb4',
  serverCollation: undefined,
  utf8mb4Collation: 'utf8mb4_0900_ai_ci',
  explicitDefaultsForTimestamp: true,
};

const VARIABLE = {
  sqlMode: 1,
  charsets: 4,
  timeZone: 5,
  catalog: 6,
  invoker: 11,
  databases: 12,
  explicitDefaults: 16,
  utf8mb4Collation: 18,
};
/** The bytes of each other variable, by its code. */
const SKIPPED_BYTES: Record<number, number> = {
  0: 4,
  3: 4,
  7: 2,
  8: 2,
  9: 8,
  10: 4,
  13: 3,
  17: 8,
  19: 1,
  20: 1,
};
const TOO_MANY_DATABASES = 254;

/** Reads the status variables of a query event. */
export function readSession(status: Cursor, database: string): Session {
  const session = { ...DEFAULT_SESSION, database };
  while (status.remaining > 0) {
    const code = status.u8();
    switch (code) {
      case VARIABLE.sqlMode:
        session.sqlMode = status.section(8).i32();
        break;
      case VARIABLE.charsets:
        session.clientCharset = charsetOfCollation(status.u16());
        session.connectionCharset = charsetOfCollation(status.u16());
        session.serverCollation = collationById(status.u16());
        break;
      case VARIABLE.explicitDefaults:
        session.explicitDefaultsForTimestamp = status.u8() !== 0;
        break;
      case VARIABLE.utf8mb4Collation:
        session.utf8mb4Collation = collationById(status.u16());
        break;
      case VARIABLE.timeZone:
      case VARIABLE.catalog:
        status.skip(status.u8());
        break;
      case VARIABLE.invoker:
        status.skip(status.u8());
        status.skip(status.u8());
        break;
      case VARIABLE.databases:
        for (let names = status.u8() % TOO_MANY_DATABASES; names > 0;) if (status.u8() === 0) names--;
        break;
      default:
        // A variable does not tell its length, but newer ones come after all that are known here.
        status.skip(SKIPPED_BYTES[code] ?? status.remaining);
    }
  }
  return session;
}

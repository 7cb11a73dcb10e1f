import { DEFAULT_SESSION, type Session } from '../ddl/session.ts';
import { charsetOfCollation } from '../values/charsets.ts';
import { collationById } from '../values/collations.ts';
import type { Cursor } from '../wire/cursor.ts';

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
/** The length in bytes of each status variable that is skipped, by its code. */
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
        // A variable does not carry its length. Unknown ones come after all known ones, so the rest can be skipped.
        status.skip(SKIPPED_BYTES[code] ?? status.remaining);
    }
  }
  return session;
}

/** The server's table of letter case is from Unicode 3.0, so it leaves the capitals in these ranges as they are. */
const NEWER_CAPITALS =
  /[\u0220\u023a-\u037f\u03cf-\u03d8\u03f4-\u03ff\u048a\u04c0\u04c5\u04c9\u04cd\u04f6\u04fa-\u052e\u10a0-\u1cbf\u1e9e\u1efa-\u1efe\u2132\u2183\u2c00-\uff00]/;

/**
 * A name in lower case, as the server compares the names of columns, and under lower_case_table_names those of tables
 * and databases. It lowers each letter by itself and to one letter, and keeps accents.
 */
export function folded(name: string): string {
  return name.replace(/[A-Z\u0080-\uffff]/g, (letter) =>
    NEWER_CAPITALS.test(letter) ? letter : letter.toLowerCase()[0]!,
  );
}

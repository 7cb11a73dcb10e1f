import { GENERATED_KEY } from './column-names.ts';

/** The start of SHOW CREATE TABLE's layout, with the name of the first column. */
const HEAD = /^CREATE TABLE [^\n]+ \(\n {2}([`"]?)([^\n]{1,256}?)\1 [a-z]+[( ,\n]/;

/**
 * Why the server logged a CREATE TABLE in its own words, if it seems to have done so. It then writes UTF-8 and
 * backslash escapes whatever the session's settings say, and leaves some things out.
 */
export function whyRewritten(sql: string): 'select' | 'invisible-key' | 'like-temporary' | undefined {
  const firstColumn = HEAD.exec(sql.slice(0, 1024))?.[2];
  if (firstColumn === undefined) return undefined;
  const options = sql.slice(sql.indexOf('\n)') + 2);
  if (options.includes(' START TRANSACTION')) return 'select';
  // A dump has this layout too, but it always names the character set.
  if (/^ ENGINE=/.test(options) && !options.includes(' CHARSET=')) return 'like-temporary';
  return firstColumn === GENERATED_KEY ? 'invisible-key' : undefined;
}

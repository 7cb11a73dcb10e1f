// To prepare a git URL, npm runs `npm install` in a temporary clone, and passes `--global` on to it by mistake. That
// puts a link to the clone where the package is about to be unpacked, and the clone is then deleted.
//
// The dependencies must not be unpacked there meanwhile. That is why package.json has `bundleDependencies`: npm unpacks
// a package that bundles anything before all others.
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

/** Puts back the empty folder that npm had made for the package. The link of `npm link` stays. */
export function undoGlobalLink() {
  const { _PACOTE_NO_PREPARE_: preparedUrls, npm_config_global, npm_config_location } = process.env;
  if (!preparedUrls || (npm_config_global !== 'true' && npm_config_location !== 'global')) return;
  const place = path.join(execSync('npm root --global', { encoding: 'utf8' }).trim(), 'tailrace');
  const isLink = fs.lstatSync(place, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || fs.realpathSync(place) !== fs.realpathSync('.')) return;
  fs.unlinkSync(place);
  fs.mkdirSync(place);
}

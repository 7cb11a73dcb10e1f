// The build for loaders that cannot require an ES module, such as Jest's. Node itself can, and never loads this one.
import fs from 'node:fs';
import path from 'node:path';
import { createJiti } from 'jiti';
import { build } from 'rolldown';

/** The build carries those that come only as ES modules, and Valibot, as the ES build does. */
const CARRIED = ['hyparquet', 'hyparquet-writer', 'p-limit', 'yocto-queue', 'valibot'];
/** An ES module that the user installs, a package that calls `import()`, and addons that a process must load only once. */
const LOADED_OUTSIDE = ['@platformatic/kafka', '@aws-sdk/client-s3', 'lmdb', '@duckdb/node-api'];

const SHIMS = path.resolve('src/commonjs');
const REALMS = path.join(SHIMS, 'realms.ts');
const STAND_INS = { 'node:v8': 'v8.ts', 'node:worker_threads': 'worker-threads.ts' };
const OUTSIDE = '\0outside:';

export async function bundleCommonJs(entries, folder) {
  const { BUILT_IN_CLASSES } = await createJiti(import.meta.url).import(REALMS);
  await build({
    input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
    platform: 'node',
    plugins: [dependencies, eitherRealm(BUILT_IN_CLASSES)],
    preserveEntrySignatures: 'strict',
    output: {
      dir: folder,
      format: 'cjs',
      // Jest refuses `import()` unless Node is given a flag.
      dynamicImportInCjs: false,
      strict: true,
      chunkFileNames: 'part-[name].js',
      minifyInternalExports: false,
      codeSplitting: { groups: [{ name: 'own-files', test: /own-files/ }] },
    },
  });
  const licenceOf = (name) => {
    const file = fs.readdirSync(`node_modules/${name}`).find((it) => /^licen[cs]e/i.test(it));
    return `${name}\n\n${fs.readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
  };
  fs.writeFileSync(path.join(folder, 'LICENSES.txt'), CARRIED.map(licenceOf).join('\n\n'));
}

const dependencies = {
  name: 'dependencies',
  resolveId(id, importer) {
    if (!importer || id.startsWith('.') || path.isAbsolute(id) || CARRIED.includes(id.split('/')[0]))
      return null;
    if (id in STAND_INS && !importer.startsWith(SHIMS)) return path.join(SHIMS, STAND_INS[id]);
    return LOADED_OUTSIDE.includes(id) ? OUTSIDE + id : { id, external: true };
  },
  load(id) {
    if (!id.startsWith(OUTSIDE)) return null;
    const [shim, name] = [path.join(SHIMS, 'require-outside.ts'), id.slice(OUTSIDE.length)];
    return `module.exports = require(${JSON.stringify(shim)}).requireOutside(${JSON.stringify(name)});`;
  },
};

/** src/commonjs/realms.ts says why. */
function eitherRealm(classes) {
  const instanceOf = new RegExp(`\\binstanceof (${classes.join('|')})\\b`, 'g');
  return {
    name: 'either-realm',
    transform(code, id) {
      if (!path.isAbsolute(id) || id.startsWith(SHIMS)) return null;
      const changed = code
        .replace(instanceOf, "instanceof inEitherRealm('$1')")
        .replace(/\bObject\.getPrototypeOf\b/g, 'prototypeInThisRealm');
      if (changed === code) return null;
      return `import { inEitherRealm, prototypeInThisRealm } from ${JSON.stringify(REALMS)};\n${changed}`;
    },
  };
}

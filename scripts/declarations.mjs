// The declarations exist once, as CommonJS, which both kinds of module can import. So a project that mixes the two
// sees one `Stream`. The entry points of the ES build only export them again.
import fs from 'node:fs';
import path from 'node:path';

/** Takes what tsc has written into `folder`. */
export function arrangeDeclarations(entries, folder) {
  for (const file of prune(entries, folder)) markEsImports(file);
  fs.writeFileSync(path.join(folder, 'package.json'), '{ "type": "commonjs" }\n');
  for (const name of entries) {
    const [own, forImport] = [folder, 'dist'].map((root) => path.join(root, `${name}.d.ts`));
    fs.mkdirSync(path.dirname(forImport), { recursive: true });
    fs.writeFileSync(forImport, `export * from '${specifier(forImport, own)}';\n`);
    if (name === 'index') continue;
    // The compiler can name a connector's `Source` only if it has met the entry point that exports it.
    fs.appendFileSync(own, `import '${specifier(own, path.join(folder, 'index.d.ts'))}';\n`);
    fs.appendFileSync(forImport, `import '${specifier(forImport, 'dist/index.d.ts')}';\n`);
  }
}

/** Under `node16`, CommonJS has to say so when it takes types from a package that is only an ES module. */
function markEsImports(file) {
  const marked = fs
    .readFileSync(file, 'utf8')
    .replace(/^(import type .* from 'hyparquet[^']*');/gm, "$1 with { 'resolution-mode': 'import' };");
  fs.writeFileSync(file, marked);
}

function specifier(from, to) {
  const relative = path.relative(path.dirname(from), to).replaceAll(path.sep, '/');
  return relative.replace(/^(?!\.)/, './').replace(/\.d\.ts$/, '.js');
}

/** Removes the declarations that no entry point leads to, which are most of them. Gives the rest. */
function prune(entries, folder) {
  const reached = new Set(entries.map((name) => path.join(folder, `${name}.d.ts`)));
  for (const file of reached) {
    const imports = fs.readFileSync(file, 'utf8').matchAll(/(?:from |import\(?) ?['"](\..*?)\.ts['"]/g);
    for (const [, target] of imports) reached.add(path.join(path.dirname(file), `${target}.d.ts`));
  }
  for (const file of fs.readdirSync(folder, { recursive: true }).map((name) => path.join(folder, name)))
    if (file.endsWith('.d.ts') && !reached.has(file)) fs.rmSync(file);
  return reached;
}

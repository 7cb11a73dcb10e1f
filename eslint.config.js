import js from '@eslint/js';
import fs from 'node:fs';
import path from 'node:path';
import tseslint from 'typescript-eslint';

/** The parts of src/, lowest first. A folder imports only from itself and from those before it. */
const LAYERS = [
  'commonjs',
  'base',
  'storage',
  'state',
  'table',
  'operators',
  'runtime',
  'savepoints',
  'api',
  'hosts',
  'formats',
  'replication',
  'lake',
  'connectors',
  'pipeline',
  'query',
  'testing',
  'ui',
  'index.ts',
  'mysql.ts',
  'paimon.ts',
  'iceberg.ts',
  'kafka.ts',
  'query.ts',
  'cli',
  'worker.ts',
  'flink-child.ts',
];
const SOURCE = path.join(import.meta.dirname, 'src');

/** Returns ESLint listeners that call `check` with each relative import and the file that it names. */
function onImports(context, check) {
  const visit = (node) => {
    const specifier = node.source?.value;
    if (typeof specifier === 'string' && specifier.startsWith('.'))
      check(node, path.resolve(path.dirname(context.filename), specifier));
  };
  return {
    ImportDeclaration: visit,
    ImportExpression: visit,
    ExportAllDeclaration: visit,
    ExportNamedDeclaration: visit,
  };
}

const partsOf = (file) => path.relative(SOURCE, file).split(path.sep);

const importDirection = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const [layer, part] = partsOf(context.filename);
    return onImports(context, ({ source }, target) => {
      const [toLayer, toPart] = partsOf(target);
      const rank = LAYERS.indexOf(toLayer);
      if (rank < 0 || rank > LAYERS.indexOf(layer)) {
        context.report({ node: source, message: `${layer} may not import from ${toLayer}.` });
      } else if (layer === 'connectors' && toLayer === layer && toPart !== part) {
        context.report({ node: source, message: `The ${part} connector may not import ${toPart}.` });
      } else if (layer === 'runtime' && toLayer === 'operators' && ['window', 'cep'].includes(toPart)) {
        context.report({ node: source, message: `runtime may not import from operators/${toPart}.` });
      }
    });
  },
};

/**
 * The public stream interfaces return each other, as `keyBy()` and `reduce()` do. Only one file for all of them would end
 * that cycle, so these files may import each other with `import type`.
 */
const FLUENT_INTERFACES = new Set(
  ['stream', 'keyed-stream', 'windowed-stream', 'process', 'pattern'].map((name) =>
    path.join(SOURCE, 'api', `${name}.ts`),
  ),
);
const isExempt = (file, target, isTypeOnly) =>
  isTypeOnly && FLUENT_INTERFACES.has(file) && FLUENT_INTERFACES.has(target);

const IMPORT = /^(?:import|export) (type )?(?:[^;']* from )?'(\.[^']+)'|\bimport\('(\.[^']+)'/gm;
const importCache = new Map();

/** Returns the files that a file imports. A regular expression finds them, since parsing every file again would be slow. */
function importsOf(file) {
  const changedAt = fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  if (changedAt === undefined) return [];
  if (importCache.get(file)?.changedAt !== changedAt) {
    const targets = [...fs.readFileSync(file, 'utf8').matchAll(IMPORT)].flatMap(
      ([, type, declared, dynamic]) => {
        const target = path.resolve(path.dirname(file), declared ?? dynamic);
        // import-direction already rules out a cycle through another layer.
        return partsOf(target)[0] !== partsOf(file)[0] || isExempt(file, target, type !== undefined)
          ? []
          : [target];
      },
    );
    importCache.set(file, { changedAt, targets });
  }
  return importCache.get(file).targets;
}

/** Returns a chain of imports from `file` to `goal`, or undefined. It does not enter the files in `visited`. */
function importChain(file, goal, visited) {
  if (file === goal) return [file];
  if (visited.has(file)) return undefined;
  visited.add(file);
  for (const next of importsOf(file)) {
    const chain = importChain(next, goal, visited);
    if (chain) return [file, ...chain];
  }
  return undefined;
}

const noImportCycle = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const file = context.filename;
    const visited = new Set();
    return onImports(context, (node, target) => {
      if (partsOf(target)[0] !== partsOf(file)[0] || isExempt(file, target, node.importKind === 'type'))
        return;
      const chain = importChain(target, file, visited);
      if (!chain) return;
      const names = [file, ...chain].map((it) => path.basename(it));
      context.report({ node: node.source, message: `Import cycle: ${names.join(' -> ')}.` });
    });
  },
};

const nodeGlobals = ['process', 'console', 'Buffer', 'URL', 'setTimeout', 'setInterval', 'performance'];

export default [
  { ignores: ['dist'] },
  js.configs.recommended,
  ...tseslint.configs.recommended,
  { languageOptions: { globals: Object.fromEntries(nodeGlobals.map((name) => [name, 'readonly'])) } },
  {
    // A user's CommonJS files, with the globals of Jest.
    files: ['test/e2e/install/commonjs/*.js'],
    rules: { 'no-undef': 'off', '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['src/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-unsafe-argument': 'error',
      '@typescript-eslint/no-unsafe-assignment': 'error',
      '@typescript-eslint/no-unsafe-member-access': 'error',
      '@typescript-eslint/no-unsafe-return': 'error',
    },
  },
  {
    files: ['src/*/**/*.{ts,tsx}'],
    plugins: {
      tailrace: { rules: { 'import-direction': importDirection, 'no-import-cycle': noImportCycle } },
    },
    rules: { 'tailrace/import-direction': 'error', 'tailrace/no-import-cycle': 'error' },
  },
];

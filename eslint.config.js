import js from '@eslint/js';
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
  'connectors',
  'pipeline',
  'testing',
  'ui',
  'index.ts',
  'mysql.ts',
  'paimon.ts',
  'kafka.ts',
  'cli',
  'worker.ts',
  'flink-child.ts',
];
const SOURCE = path.join(import.meta.dirname, 'src');

const importDirection = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const [layer, part] = path.relative(SOURCE, context.filename).split(path.sep);
    const check = ({ source }) => {
      if (typeof source?.value !== 'string' || !source.value.startsWith('.')) return;
      const target = path.resolve(path.dirname(context.filename), source.value);
      const [toLayer, toPart] = path.relative(SOURCE, target).split(path.sep);
      const rank = LAYERS.indexOf(toLayer);
      if (rank < 0 || rank > LAYERS.indexOf(layer)) {
        context.report({ node: source, message: `${layer} may not import from ${toLayer}.` });
      } else if (layer === 'connectors' && toLayer === layer && toPart !== part) {
        context.report({ node: source, message: `The ${part} connector may not import ${toPart}.` });
      }
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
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
    plugins: { tailrace: { rules: { 'import-direction': importDirection } } },
    rules: { 'tailrace/import-direction': 'error' },
  },
];

// Node takes about a millisecond to load a module, however small, so the source's hundreds become a few dozen.
import path from 'node:path';
import { build } from 'rolldown';

const ENTRIES = [
  ...['index', 'mysql', 'paimon', 'kafka', 'testing/index', 'cli/main'],
  // Threads and Flink's children load these by their paths.
  ...['worker', 'flink-child', 'connectors/paimon/threads/errands'],
  // So do the jobs of some tests.
  ...['cdc/change-batch', 'connectors/paimon/sink', 'hosts/flink/child/channel'],
];

export function bundle() {
  return build({
    input: Object.fromEntries(ENTRIES.map((name) => [name, `src/${name}.ts`])),
    platform: 'node',
    external: (id, importer) => importer !== undefined && !id.startsWith('.') && !path.isAbsolute(id),
    preserveEntrySignatures: 'strict',
    output: {
      dir: 'dist',
      chunkFileNames: 'parts/[name].js',
      minify: false,
      minifyInternalExports: false,
      codeSplitting: { groups: [{ name: 'own-files', test: /own-files/ }] },
    },
  });
}

import { refusal } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { stderrLogger as log } from '../../base/log.ts';
import { OpenQuery } from '../../query/open-query.ts';
import type { QueryValue } from '../../query/options.ts';
import { EXIT_CODES, stopSignal } from '../exit.ts';
import { printAll } from '../print.ts';
import { type Cell, formatRows, mapBatches, type PrintFlags } from '../read-formats.ts';

type Flags = PrintFlags & { readonly tag?: string; readonly output?: string; readonly memoryLimit?: string };

export default async function query(lake: string, sql: string, flags: Flags): Promise<void> {
  const { tag, output, memoryLimit } = flags;
  if (output !== undefined && !/\.parquet$/i.test(output))
    throw refusal(
      '--output writes Parquet. End the name with .parquet, or use --format and redirect the output.',
    );
  const signal = stopSignal('Stopping.');
  let open: OpenQuery | undefined;
  try {
    open = await OpenQuery.open(lake, sql, { tag, memoryLimit, signal });
    for (const { checkpoint, publishedAt } of open.records)
      if (publishedAt) log.info(`As of checkpoint ${checkpoint}, published at ${publishedAt}.`);
    if (output !== undefined)
      return log.info(`Wrote ${formatCount(await open.writeParquet(output), 'row')} to ${output}.`);
    const { columns, batches } = await open.run();
    await printAll(
      formatRows(
        flags,
        columns,
        mapBatches(batches, (rows) => rows.map((row) => row.map(cellOf))),
      ),
    );
  } catch (error) {
    if (error !== signal.reason) throw error;
    process.exitCode = EXIT_CODES.interrupted;
  } finally {
    await open?.close();
  }
}

function cellOf(value: QueryValue): Cell {
  if (value === null || typeof value !== 'object') return value;
  if (Buffer.isBuffer(value)) return value.toString('hex');
  if (Array.isArray(value)) return value.map(cellOf);
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, cellOf(field)]));
}

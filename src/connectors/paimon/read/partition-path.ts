import type { Column } from '../../../cdc/schema.ts';
import { isText, typeText } from '../../../cdc/types.ts';
import { unreadable } from '../format/refusals.ts';
import { displayValue } from './display.ts';
import type { Value } from './values.ts';

const PLAINLY_PRINTED = new Set(['BOOLEAN', 'TINYINT', 'SMALLINT', 'INT', 'BIGINT', 'DECIMAL', 'DATE']);

/** The folders of a partition, each followed by a slash. Manifests hold only its values. */
export function partitionPath(
  columns: readonly Column[],
  values: readonly Value[],
  options: ReadonlyMap<string, string>,
): string {
  const datesAsDays = options.get('partition.legacy-name')?.toLowerCase() !== 'false';
  const blank = options.get('partition.default-name') ?? '__DEFAULT_PARTITION__';
  const folders = columns.map(({ name, type }, index) => {
    if (!isText(type) && !PLAINLY_PRINTED.has(type.name)) {
      throw unreadable(`A partition column of type ${typeText(type)}`);
    }
    const value = values[index]!;
    const text = String((type.name === 'DATE' && datesAsDays ? value : displayValue(value, type)) ?? '');
    return `${escape(name)}=${escape(text.trim() === '' ? blank : text)}/`;
  });
  return folders.join('');
}

function escape(text: string): string {
  return text.replace(
    /[^ -~\x80-\uffff]|["#%'*/:=?\\{}[\]^]/g,
    (char) => `%${char.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`,
  );
}

import * as v from 'valibot';
import type { OptionSchema } from '../base/option-schema.ts';
import type { BlockSchema } from '../replication/contracts/connector.ts';
import { annotated } from '../replication/contracts/yaml-keys.ts';
import { YamlSection } from './yaml-section.ts';

// These check only that a value is a block. Its own keys are read later, by its section, which knows their lines.

const section = v.custom<YamlSection>((value) => value instanceof YamlSection);

/** A block that fits one of the schemas. They are carried along for pipeline.schema.json. */
export function block(...schemas: BlockSchema[]): OptionSchema<unknown> {
  const value = v.union([v.literal(''), section], 'must be a block of "key: value" lines.');
  return annotated(v.pipe(value, v.metadata({ schemas })), { kind: 'block' });
}

export function blocks(schema: BlockSchema): OptionSchema<YamlSection[]> {
  const value = v.pipe(
    v.union(
      [v.literal(''), v.array(section)],
      'must be a list. Begin each entry with "- ", and put its "key: value" lines under that.',
    ),
    v.transform((sections) => sections || []),
    v.metadata({ schemas: [schema] }),
  );
  return annotated(value, { kind: 'blocks' });
}

import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import type { Schema } from '../../runtime/contracts/validated.ts';
import { type CellType, type Field, type Shape, UNTYPED } from './columns.ts';

interface JsonSchema {
  readonly type?: string | readonly string[];
  readonly anyOf?: readonly JsonSchema[];
  readonly oneOf?: readonly JsonSchema[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly required?: readonly string[];
}

/** A schema of valibot, or the definition within one of zod. */
interface Part {
  readonly def?: Part;
  readonly type?: string;
  readonly entries?: Readonly<Record<string, Part>>;
  readonly shape?: Readonly<Record<string, Part>>;
  readonly wrapped?: Part;
  readonly innerType?: Part;
  readonly in?: Part;
  readonly options?: readonly unknown[];
  readonly literal?: unknown;
}

const CELL_TYPES = new Map<string, CellType>([
  ...(['string', 'number', 'bigint', 'boolean', 'date'] as const).map((type) => [type, type] as const),
  ['integer', 'number'],
  ...['object', 'array', 'record', 'tuple'].map((type) => [type, 'json'] as const),
]);
const MAY_BE_ABSENT = ['optional', 'exact_optional', 'nullish', 'default', 'prefault'];

/**
 * The names and types that a validator wants. Standard JSON Schema gives them where there is one. It has no word for a
 * bigint or a date, and valibot offers it only through a second package, so the schema's own parts fill the gaps.
 */
export function shapeOfSchema(schema: Schema | undefined): Shape {
  const { properties = {}, required } = jsonSchemaOf(schema);
  const parts = partsOf((schema ?? {}) as Part);
  const fields = Object.keys({ ...properties, ...parts }).map((name): Field => {
    const kinds = [...jsonKinds(properties[name] ?? {}), ...partKinds(parts[name])];
    const types = new Set(kinds.flatMap((kind) => CELL_TYPES.get(kind) ?? []));
    const isOptional = Object.hasOwn(properties, name)
      ? !required?.includes(name)
      : kinds.some((kind) => MAY_BE_ABSENT.includes(kind));
    const isNullable = kinds.some((kind) => kind.startsWith('null'));
    return {
      name,
      type: types.has('string') ? 'string' : types.size === 1 ? [...types][0] : undefined,
      empty: isNullable ? 'null' : isOptional ? 'undefined' : undefined,
      isOptional,
    };
  });
  // The validator decides whether to keep, strip or refuse the others.
  return fields.length > 0 ? { fields, others: { type: 'string' } } : UNTYPED;
}

function jsonSchemaOf(schema: Schema | undefined): JsonSchema {
  const { jsonSchema } = (schema?.['~standard'] ?? {}) as Partial<StandardJSONSchemaV1.Props>;
  try {
    return jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } }) ?? {};
  } catch {
    // The standard lets it throw for what JSON cannot express. The validator still checks each record.
    return {};
  }
}

function jsonKinds({ type = [], anyOf = [], oneOf = [] }: JsonSchema): string[] {
  return [type, ...[...anyOf, ...oneOf].map(jsonKinds)].flat();
}

function partsOf(schema: Part): Readonly<Record<string, Part>> {
  const part = schema.def ?? schema;
  return part.in ? partsOf(part.in) : (part.shape ?? part.entries ?? {});
}

/** Its type and those within it, such as `optional` and `number`. */
function partKinds(schema: unknown): string[] {
  if (schema === undefined) return [];
  if (typeof schema !== 'object' || schema === null) return [schema === null ? 'null' : typeof schema];
  const part = (schema as Part).def ?? (schema as Part);
  const inner = [part.wrapped, part.innerType, part.in, part.literal, ...(part.options ?? [])];
  return [String(part.type), ...inner.flatMap(partKinds)];
}

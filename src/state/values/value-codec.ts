import v8 from 'node:v8';
import { newerFormat, refusal } from '../../base/errors.ts';
import { registrationNamed } from './classes.ts';
import { Inspection, type Instances, MAX_DEPTH } from './inspection.ts';
import { type PendingInstance, revive, Substitution } from './stand-ins.ts';

/** V8's serialisation of the value. */
const PLAIN_VERSION = 1;
/** V8's serialisation of `[value, instances]`. V8 keeps identity, so the instances are those inside the value. */
const CLASSES_VERSION = 2;
/** V8's serialisation of `[value, instances, stand-ins]`, for a value in which a class has an encoder. */
const ENCODERS_VERSION = 3;

const REFUSALS = { checkpoint: 'a checkpoint cannot hold', exchange: 'cannot be sent to another thread' };

/** What a value is encoded for. It decides only the wording of a refusal. */
type Purpose = keyof typeof REFUSALS;

type Saved = [value: unknown, instances: Instances, standIns?: Map<[data: unknown], string>];

/**
 * Saves plain data, `Date`, `Map`, `Set`, `bigint`, bytes and registered classes. Anything else is refused
 * by its field name, because V8 would bring an instance of a class back without its methods.
 * `headerBytes` are left free at the start.
 */
export function encodeValue(
  value: unknown,
  name: string,
  headerBytes = 0,
  purpose: Purpose = 'checkpoint',
): Buffer {
  const inspection = new Inspection();
  const fault = inspection.faultIn(value, 1);
  if (fault) {
    const path = [name, ...fault.path.reverse().slice(0, fault.path.length < MAX_DEPTH ? undefined : 2)];
    throw refusal(
      `${path.join('.')} is ${fault.what}, which ${REFUSALS[purpose]}. ` +
        'Use plain objects, arrays, Date, Map, Set, bigint, bytes, or a class given to registerClass(). ' +
        'If its fields are not all such values, or are #private, call registerClass(name, Class, { encode, decode }).',
    );
  }
  const { instances, encoded } = inspection;
  if (encoded) return encodeWithStandIns(value, inspection, headerBytes);
  return instances.size === 0
    ? serialize(PLAIN_VERSION, value, headerBytes)
    : serialize(CLASSES_VERSION, [value, instances], headerBytes);
}

function encodeWithStandIns(value: unknown, inspection: Inspection, headerBytes: number): Buffer {
  const substitution = new Substitution((instance, registration) =>
    inspection.dataOf(instance, registration),
  );
  const { substitute, standIns } = substitution;
  const copy = substitute(value);
  const instances: Instances = new Map();
  for (const [instance, name] of inspection.instances) instances.set(substitute(instance) as object, name);
  const bytes = serialize(ENCODERS_VERSION, [copy, instances, standIns] satisfies Saved, headerBytes);
  // Whether a cycle can be rebuilt depends on the decoders. A restore would be too late to find out.
  if (substitution.hasCycle) decodeValue(bytes.subarray(headerBytes));
  return bytes;
}

function serialize(version: number, content: unknown, headerBytes: number): Buffer {
  // The header and the value go into one buffer, since copying a large value would double the cost.
  const serializer = new v8.DefaultSerializer();
  serializer.writeRawBytes(Buffer.alloc(headerBytes));
  serializer.writeRawBytes(Buffer.of(version));
  serializer.writeHeader();
  serializer.writeValue(content);
  return serializer.releaseBuffer();
}

export function decodeValue(bytes: Uint8Array): unknown {
  const version = bytes[0]!;
  if (!(version >= PLAIN_VERSION && version <= ENCODERS_VERSION))
    throw newerFormat('A saved value', version, ENCODERS_VERSION);
  // Restored byte arrays are views of their input, so each caller gets an input of its own.
  const decoded: unknown = v8.deserialize(Buffer.from(bytes.subarray(1)));
  return version === PLAIN_VERSION ? decoded : withClasses(...(decoded as Saved));
}

function withClasses(...[value, instances, standIns]: Saved): unknown {
  const pending = new Map<object, PendingInstance>();
  for (const [fields, name] of instances) {
    const registration = name === null ? undefined : registrationNamed(name);
    if (!registration) Object.setPrototypeOf(fields, null);
    else if (!registration.codec?.fromFields) registration.restoreFields(fields);
    else
      pending.set(fields, { name: registration.name, make: () => registration.restoreFields({ ...fields }) });
  }
  for (const [standIn, name] of standIns ?? [])
    pending.set(standIn, { name, make: () => registrationNamed(name).decode(standIn[0]) });
  return pending.size === 0 ? value : revive(value, pending);
}

import v8 from 'node:v8';
import { adopt } from './realms.ts';

// Stands for node:v8 in the CommonJS build.

export function deserialize(bytes: Uint8Array): unknown {
  return adopt<unknown>(v8.deserialize(bytes));
}

export const { serialize } = v8;
export default { ...v8, deserialize };

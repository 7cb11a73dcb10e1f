import { randomUUID } from 'node:crypto';
import path from 'node:path';

/** A name that Paimon's readers pass over, and that `discardUnfinished` clears away after a crash. */
export const temporaryName = (): string => `.${randomUUID()}.tmp`;

export const isTemporary = (key: string): boolean => /^\..*\.tmp$/.test(path.posix.basename(key));

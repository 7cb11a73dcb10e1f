import { randomUUID } from 'node:crypto';
import path from 'node:path';

/** Returns a name that Paimon's readers ignore, and that `discardUnfinished` removes after a crash. */
export const temporaryName = (): string => `.${randomUUID()}.tmp`;

export const isTemporary = (key: string): boolean => /^\..*\.tmp$/.test(path.posix.basename(key));

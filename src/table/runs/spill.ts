import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { within } from '../../base/errors.ts';
import type { Block } from './block.ts';
import { decodeBlock, encodeBlock } from './block-codec.ts';

/** Writes all blocks to a temporary file, and then gives them back. The file has no name, so a crash leaves nothing. */
export async function* spilled(blocks: AsyncIterable<Block>): AsyncGenerator<Block, void> {
  const name = path.join(os.tmpdir(), `tailrace-${randomUUID()}`);
  const label = `A merge keeps rows in ${os.tmpdir()} (set TMPDIR for another folder)`;
  const file = await within(label, () => fs.open(name, 'wx+', 0o600));
  try {
    await fs.unlink(name);
    const sizes: number[] = [];
    for await (const block of blocks) {
      const bytes = encodeBlock(block);
      await within(label, () => file.appendFile(bytes));
      sizes.push(bytes.length);
    }
    let position = 0;
    for (const size of sizes) {
      const { buffer } = await file.read(Buffer.allocUnsafeSlow(size), 0, size, position);
      position += size;
      yield decodeBlock(buffer, name);
    }
  } finally {
    await file.close();
  }
}

import fs, { type FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, TailraceError } from '../../../../base/errors.ts';
import { formatLine } from '../../../../base/json.ts';
import type { SinkContext, SinkWriter } from '../../../../runtime/contracts/sink.ts';
import { ifPresent, syncFolder } from '../../../../storage/disk.ts';
import { instanceSuffix, partName, stagedName } from './part-names.ts';

// Plain JSON Lines in a local folder need no joining: a staged file is a whole part, and a rename publishes it.
// That is why this writer exists beside the spool writer, which copies every byte once more.

export interface StagedFile {
  readonly version: 1;
  readonly staged: string;
  readonly published: string;
}

const WRITE_CHARS = 2 ** 20;

export async function publishLineFile(root: string, { staged, published }: StagedFile): Promise<void> {
  const target = path.join(root, published);
  try {
    await fs.rename(path.join(root, staged), target);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    if (await ifPresent(fs.stat(target))) return;
    throw new TailraceError(
      'state',
      `the checkpoint names ${target}, and neither it nor its staged file is there. Put it back; ` +
        'or, if it was published and you have moved it, create an empty file of that name.',
    );
  }
}

export class LineFileWriter<T> implements SinkWriter<T, StagedFile> {
  #parts = 0;
  #open: { name: string; handle: FileHandle } | undefined;
  #unwritten = '';

  constructor(
    private readonly root: string,
    private readonly context: SinkContext,
  ) {}

  async write(records: readonly T[]): Promise<void> {
    for (const record of records) {
      this.#unwritten += `${formatLine(record)}\n`;
      if (this.#unwritten.length >= WRITE_CHARS) await this.#flush();
    }
  }

  async prepare(checkpointId: number): Promise<StagedFile | undefined> {
    await this.#flush();
    if (!this.#open) return undefined;
    const { name, handle } = this.#open;
    await handle.sync();
    await handle.close();
    await syncFolder(this.root);
    this.#open = undefined;
    return {
      version: 1,
      staged: name,
      published: partName(this.context, checkpointId, instanceSuffix(this.context), {
        format: 'jsonl',
        gzip: false,
      }),
    };
  }

  async close(): Promise<void> {
    if (!this.#open) return;
    await this.#open.handle.close();
    await ifPresent(fs.unlink(path.join(this.root, this.#open.name)));
  }

  async #flush(): Promise<void> {
    if (this.#unwritten === '') return;
    if (!this.#open) {
      const name = stagedName(this.context, this.#parts++);
      this.#open = { name, handle: await fs.open(path.join(this.root, name), 'w') };
    }
    await this.#open.handle.appendFile(this.#unwritten);
    this.#unwritten = '';
  }
}

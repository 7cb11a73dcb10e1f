import fs, { type FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, TailraceError, unsupported } from '../../base/errors.ts';
import { pathSegment } from '../../base/names.ts';
import type { Sink, SinkContext, SinkWriter, WriterContext } from '../../runtime/sink.ts';
import { ifPresent, makeFolder, syncFolder } from '../../storage/disk.ts';
import { formatLine } from '../../base/json.ts';

interface StagedPart {
  readonly version: 1;
  readonly staged: string;
  readonly published: string;
}

/** The id of the last checkpoint that published a part. */
type Receipt = number;

// Published: <sink>-<state>-<checkpoint>[_<instance>].jsonl, so that names sort in the order of writing.
// Staged:   .<sink>-<state>-<attempt>-<count>[_<instance>].staged
const PUBLISHED = /^(.*)-([\da-f]{8})-(\d{12})(?:_\d+)?\.jsonl$/;
const STAGED = /^\.(.*)-([\da-f]{8})-(\d+)-\d+(?:_\d+)?\.staged$/;
const WRITE_CHARS = 2 ** 20;

export function fileSink<T>(folder: string, options?: unknown): Sink<T, StagedPart, Receipt> {
  if (typeof folder !== 'string' || folder === '')
    throw new TailraceError('config', 'files.write() needs a folder.');
  if (options !== undefined) throw unsupported('A second argument to files.write()', 'Remove it.');
  if (/^[a-z][a-z\d]+:\/\//i.test(folder)) throw unsupported(`Writing to ${folder}`, 'Give a local folder.');
  const root = path.resolve(folder);
  return {
    parallel: true,
    async openWriter(context) {
      await makeFolder(root);
      await takeOver(root, context);
      return new PartWriter(root, context);
    },
    openCommitter: () => ({
      async commit({ checkpointId, staged }) {
        for (const part of staged) await publish(root, part);
        await syncFolder(root);
        return checkpointId;
      },
    }),
  };
}

/** Refuses parts that this state did not publish, and removes what its earlier attempts left staged. */
async function takeOver(
  root: string,
  { id, stateId, attempt, receipt = 0 }: WriterContext<Receipt>,
): Promise<void> {
  for (const name of await fs.readdir(root)) {
    const [, sink, state = '', number] = PUBLISHED.exec(name) ?? STAGED.exec(name) ?? [];
    if (sink !== pathSegment(id)) continue;
    const ours = stateId.startsWith(state);
    if (name.startsWith('.')) {
      if (ours && Number(number) < attempt) await ifPresent(fs.unlink(path.join(root, name)));
    } else if (!ours || Number(number) > receipt) {
      throw new TailraceError(
        'state',
        `${root} already holds ${name}, which ${ours ? 'is newer than this state' : 'another state wrote'}, so records ` +
          'would be doubled. Point --state at the state that wrote it, or write to an empty folder.',
      );
    }
  }
}

async function publish(root: string, { staged, published }: StagedPart): Promise<void> {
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

class PartWriter<T> implements SinkWriter<T, StagedPart> {
  readonly #stem: string;
  readonly #suffix: string;
  #parts = 0;
  #open: { name: string; handle: FileHandle } | undefined;
  #unwritten = '';

  constructor(
    private readonly root: string,
    private readonly context: SinkContext,
  ) {
    this.#stem = `${pathSegment(context.id)}-${context.stateId.slice(0, 8)}`;
    this.#suffix = context.instance.index === 0 ? '' : `_${context.instance.index}`;
  }

  async write(records: readonly T[]): Promise<void> {
    for (const record of records) {
      this.#unwritten += `${formatLine(record)}\n`;
      if (this.#unwritten.length >= WRITE_CHARS) await this.#flush();
    }
  }

  async prepare(checkpointId: number): Promise<StagedPart | undefined> {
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
      published: `${this.#stem}-${String(checkpointId).padStart(12, '0')}${this.#suffix}.jsonl`,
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
      const name = `.${this.#stem}-${this.context.attempt}-${this.#parts++}${this.#suffix}.staged`;
      this.#open = { name, handle: await fs.open(path.join(this.root, name), 'w') };
    }
    await this.#open.handle.appendFile(this.#unwritten);
    this.#unwritten = '';
  }
}

import { expect, onTestFinished, test, vi } from 'vitest';
import { Snapshot } from '../../../src/replication/read/snapshot.ts';
import { DifferenceWriter } from '../../../src/replication/resync/difference-writer.ts';
import { scaled, SEED } from '../../support/scale.ts';
import { checkHistory } from './replication.ts';

// A crashed run closes nothing, so what it has started on the real clock would stay for ever.
vi.mock('../../../src/hosts/lanes/backend.ts', () => ({ prepareStores: () => undefined }));
vi.mock('../../../src/replication/read/progress-log.ts', () => ({ reportProgress: () => () => undefined }));
vi.mock('../../../src/runtime/requests.ts', async (original) => {
  const real = await original<typeof import('../../../src/runtime/requests.ts')>();
  async function watchRequests(state, kind, report, signal) {
    for (await state.wait(40); !signal.aborted; await state.wait(40))
      await real.answerRequests(state, kind).then(report, () => undefined);
  }
  return { ...real, watchRequests };
});

const REPLAY = process.env.TAILRACE_REPLAY;
const HISTORIES = Number(process.env.TAILRACE_HISTORIES ?? scaled(120, 100_000));
const MAX_FAILURES = 5;
const HAPPENINGS = [
  ...['create', 'drop', 'truncate', 'add', 'fill', 'remove', 'widen', 'rename', 'transaction'],
  ...['resync', 'resync of a table', 'repair'],
  ...['process crash', 'failed call', 'lost answer', 'failed commit', 'rival run', 'fenced run', 'stop'],
];

if (REPLAY) {
  test(`history ${REPLAY} leaves the lake equal to the database`, async () => {
    const { trace, failure } = await checkHistory(Number(REPLAY));
    console.log(trace.join('\n'));
    expect(failure).toBeUndefined();
  });
} else {
  test(
    `${HISTORIES} histories of DDL, resyncs and crashes leave the lake equal to the database`,
    async () => {
      const counts = Object.fromEntries(HAPPENINGS.map((kind) => [kind, 0]));
      const failures: string[] = [];
      for (let seed = (SEED - 1) * HISTORIES; seed < SEED * HISTORIES; seed++) {
        const { happenings, failure } = await checkHistory(seed);
        if (failure && failures.push(failure) === MAX_FAILURES) break;
        for (const kind of happenings) if (kind in counts) counts[kind]++;
      }
      if (failures.length > 0) expect.fail(failures.join('\n\n'));
      console.log(`${HISTORIES} histories:`, counts);
      expect(HAPPENINGS.filter((kind) => counts[kind] === 0)).toEqual([]);
    },
    scaled(4, 120) * 60_000,
  );

  test.each([
    [2651, 'the last table that it had to copy'],
    [74178, 'a table that it opens only after a commit'],
  ])('in history %i, a run catches up although a fenced one has halted %s', async (seed) => {
    expect((await checkHistory(seed)).failure).toBeUndefined();
  });

  const BUGS: Record<string, () => void> = {
    'a chunk does not wait for its high mark'() {
      const isReady = Object.getOwnPropertyDescriptor(Snapshot.prototype, 'isReady')!.get!;
      vi.spyOn(Snapshot.prototype, 'isReady', 'get').mockImplementation(function (this: Snapshot) {
        this['chunks'].hasReached = () => true;
        return isReady.call(this);
      });
    },
    'a resync writes no difference': () => vi.spyOn(DifferenceWriter.prototype, 'write').mockResolvedValue(),
  };

  test.each(Object.keys(BUGS))('some history fails if %s', async (bug) => {
    BUGS[bug]();
    onTestFinished(() => void vi.restoreAllMocks());
    let failure: string | undefined;
    for (let seed = 0; seed < 500 && !failure; seed++) ({ failure } = await checkHistory(seed));
    expect(failure).toMatch(/^History \d+: /);
  });
}

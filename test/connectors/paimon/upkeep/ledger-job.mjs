// Writes the ledger to a warehouse, one step to a commit. LEDGER_JOB has { warehouse, s3, properties, steps }.
import { ChangeBatch, KIND_NAMES } from '../../../../dist/table/change-batch.js';
import { PaimonSink } from '../../../../dist/connectors/paimon/sink.js';
import { defineJob } from '../../../../dist/index.js';
import { SchemaPolicy } from '../../../../dist/replication/evolution/schema-policy.js';
import { changeSink } from '../../../../dist/replication/write/change-writer.js';
import { LEDGER, ledgerStep } from './ledger.mjs';

const { warehouse, s3, properties, steps } = JSON.parse(process.env.LEDGER_JOB);
const tables = new PaimonSink({ warehouse, s3, tableProperties: new Map(Object.entries(properties)) });
const sink = changeSink(tables, { policy: new SchemaPolicy(), names: { sink: tables.name } });
let onCommit = () => {};

function batchOf(step) {
  const batch = new ChangeBatch(LEDGER);
  for (const [kind, ...values] of step === 0 ? [] : ledgerStep(step).changes)
    [KIND_NAMES.indexOf(kind), ...values].forEach((word, index) => batch.vectors[index].pushWord(word));
  return batch;
}

const source = {
  open({ positions }) {
    let done = positions.get('main') ?? 0;
    let committed;
    let isAnnounced = false;
    return {
      async read() {
        await committed;
        if (!isAnnounced) return ((isAnnounced = true), { records: [batchOf(0)], position: done });
        if (done === steps) return 'end';
        committed = new Promise((resolve) => (onCommit = resolve));
        return { records: [batchOf(++done)], position: done };
      },
    };
  },
};

const signalling = {
  openWriter: sink.openWriter,
  openCommitter(context) {
    const committer = sink.openCommitter(context);
    return {
      commit: (commit) => committer.commit(commit).then((receipt) => (onCommit(), receipt)),
      settle: () => committer.settle(),
      close: () => committer.close(),
    };
  },
};

export default defineJob('ledger', (job) => job.from('steps', source).to('paimon', signalling));

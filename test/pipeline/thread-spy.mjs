// Preloaded into a run, this logs which thread writes each Parquet file. If the file that DOOM names exists, the
// first worker to write one deletes it, and dies.
import fs from 'node:fs';
import { threadId } from 'node:worker_threads';

const { rename } = fs.promises;

function takesDoom() {
  try {
    fs.unlinkSync(process.env.DOOM);
    return true;
  } catch {
    return false;
  }
}

fs.promises.rename = async (from, to) => {
  await rename(from, to);
  if (!to.endsWith('.parquet')) return;
  fs.writeSync(2, `thread ${threadId} wrote ${to}\n`);
  if (threadId > 0 && takesDoom()) process.exit(7);
};

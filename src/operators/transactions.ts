import { type Batch, BatchBuilder, MAIN_PORT, TRANSACTION_END } from './batch.ts';
import { piecesOf, type SourceHead, type SplitRecords } from './time/source-head.ts';

/** Gives the batches of a source, with a mark at the end of each transaction. */
export function acceptTransactions(head: SourceHead, fetched: SplitRecords<unknown>): Batch[] {
  const { transactionEnds = [] } = fetched;
  const main = new BatchBuilder();
  const others: Batch[] = [];
  // Each transaction is stamped separately, since the head may drop records and so shift the indexes.
  for (const [index, piece] of piecesOf(fetched, transactionEnds).entries()) {
    for (const batch of head.accept(piece)) {
      if (batch.port === MAIN_PORT) main.append(batch);
      else others.push(batch);
    }
    if (index < transactionEnds.length) main.mark(TRANSACTION_END);
  }
  return [main.take(), ...others];
}

// A table that changes in numbered steps, so that any snapshot of it can be checked by itself.
// Plain JavaScript, because a job file imports it too.

export const LEDGER = {
  database: 'shop',
  table: 'ledger',
  columns: [
    { name: 'id', type: { name: 'INT' }, nullable: false },
    { name: 'step', type: { name: 'INT' }, nullable: true },
  ],
  primaryKey: [0],
};

const KEYS = 61;

/** Yields, for step 1 and on, its changes and the rows after it. Row 0 counts the steps. */
function* ledger() {
  const rows = new Map();
  for (let step = 1; ; step++) {
    const changes = [];
    for (const turn of [0, 1, 2, 3, 4, 5]) {
      const id = turn === 0 ? 0 : 1 + ((step * step + 17 * turn) % KEYS);
      const isDeleted = turn === 5 && rows.has(id);
      if (rows.has(id)) changes.push([isDeleted ? '-D' : '-U', id, rows.get(id)]);
      if (!isDeleted) changes.push([rows.has(id) ? '+U' : '+I', id, step]);
      if (isDeleted) rows.delete(id);
      else rows.set(id, step);
    }
    yield { changes, rows: [...rows].sort(([a], [b]) => a - b) };
  }
}

const [steps, known] = [ledger(), []];

export function ledgerStep(step) {
  while (known.length < step) known.push(steps.next().value);
  return known[step - 1];
}

import type { TableName } from '../../../cdc/schema.ts';
import type { CopyCause } from '../../../cdc/table-event.ts';
import type { Catalog } from '../catalog/catalog.ts';
import type { ResyncRequest } from '../options.ts';

/** Takes up each request for a resync once, also across restarts. */
export class ResyncRequests {
  /** Tables that a step behind the source needs again. That step remembers them over a restart. */
  due: readonly TableName[] = [];
  #open: readonly ResyncRequest[] = [];

  /** The id `startOver` is open for as long as this process runs. */
  constructor(
    public served: readonly string[],
    private readonly startOver: string | undefined,
  ) {}

  /** Returns whether any of them is new. */
  update(open: readonly ResyncRequest[]): boolean {
    this.#open = open;
    this.served = this.served.filter(
      (id) => id === this.startOver || open.some((request) => request.id === id),
    );
    return open.some(({ id }) => !this.served.includes(id));
  }

  /** The reader must stand between transactions. A table that is not captured now is gone, or is copied anyway. */
  serve(catalog: Catalog): void {
    const copyAll = (tables: readonly TableName[], copy: CopyCause): void => {
      for (const name of tables) {
        const definition = catalog.find(name)?.definition;
        if (definition) catalog.copy({ name, definition, copy });
      }
    };
    copyAll(this.due, { reason: 'its route or transform needs that', changedColumns: [] });
    this.due = [];
    for (const { id, tables } of this.#open) {
      if (this.served.includes(id)) continue;
      this.served = [...this.served, id];
      copyAll(tables, { reason: 'a repair was asked for', isRepair: true });
    }
  }
}

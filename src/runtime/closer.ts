import { located, type TailraceError } from '../base/errors.ts';

/** Closes all that an attempt has opened, once each and newest first, even if some fail to close. */
export class Closer {
  readonly #open: [label: string, resource: { close?(): void | Promise<void> }][] = [];

  add<Resource extends { close?(): void | Promise<void> }>(label: string, resource: Resource): Resource {
    this.#open.push([label, resource]);
    return resource;
  }

  /** Returns the failures. */
  async closeAll(): Promise<TailraceError[]> {
    const failures: TailraceError[] = [];
    for (const [label, resource] of this.#open.splice(0).reverse()) {
      try {
        await resource.close?.();
      } catch (error) {
        failures.push(located(`${label} failed to close`, error));
      }
    }
    return failures;
  }
}

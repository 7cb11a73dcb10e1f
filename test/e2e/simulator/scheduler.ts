interface Event {
  readonly time: number;
  readonly action: () => void;
}

/** Virtual time. Nothing in a simulation happens but through this queue, so its order decides everything. */
export class Scheduler {
  now = 0;
  /** The next one is last. */
  readonly #events: Event[] = [];

  /** Events of one time keep their order. */
  after(ms: number, action: () => void): void {
    const time = this.now + Math.max(0, ms);
    let place = this.#events.length;
    while (place > 0 && this.#events[place - 1].time <= time) place--;
    this.#events.splice(place, 0, { time, action });
  }

  /** Runs events until none is left or `goesOn` says no. */
  async run(goesOn: () => boolean): Promise<void> {
    for (;;) {
      // A tick that a microtask asks for comes after all microtasks, so the last event has had its whole effect.
      await new Promise((resolve) => process.nextTick(resolve));
      const event = goesOn() ? this.#events.pop() : undefined;
      if (!event) return;
      this.now = event.time;
      event.action();
    }
  }
}

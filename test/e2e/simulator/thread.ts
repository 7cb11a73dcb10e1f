import type { Fault, World } from './world.ts';

const CALL_FAULTS: Fault[] = ['failed call', 'lost answer'];
const WRITE_FAULTS: Fault[] = [...CALL_FAULTS, 'torn write'];

export interface CallOptions {
  /** Leaves a part of the effect behind. */
  readonly tear?: () => void;
  readonly isCommit?: boolean;
}

/** A simulated thread. Once it is dead none of its waits ends, so its code runs no further and cleans nothing up. */
export class Thread {
  isDead = false;
  frozenUntil = 0;
  /** Whether the last of its calls to return has failed. */
  lastCallFailed = false;

  constructor(
    readonly world: World,
    readonly name: string,
  ) {}

  after(ms: number, action: () => void): void {
    const { scheduler } = this.world;
    scheduler.after(ms, () => {
      if (this.isDead) return;
      if (this.frozenUntil > scheduler.now) this.after(this.frozenUntil - scheduler.now, action);
      else action();
    });
  }

  wait(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** A call to storage. It can fail before, in or after its effect, and can take effect after the caller's death. */
  call<T>(what: string, effect: () => T, { tear, isCommit }: CallOptions = {}): Promise<T> {
    const { world } = this;
    return new Promise((resolve, reject) => {
      world.scheduler.after(world.latency(), () => {
        world.note(`${this.name} ${what}`);
        const answer = (hasFailed: boolean, settle: () => void) =>
          this.after(world.latency(), () => ((this.lastCallFailed = hasFailed), settle()));
        try {
          if (this.isDead ? world.chance.oneIn(2) : world.fails(isCommit ? 12 : 60)) {
            const fault = world.chance.pick(tear ? WRITE_FAULTS : CALL_FAULTS);
            if (fault === 'lost answer') effect();
            if (fault === 'torn write') tear!();
            if (!this.isDead || fault === 'torn write') world.count(fault);
            if (!this.isDead && isCommit) world.count('failed commit');
            throw Object.assign(new Error(`${fault}: ${what}`), { code: 'EIO' });
          }
          const result = effect();
          answer(false, () => resolve(result));
        } catch (error) {
          answer(true, () => reject(error));
        }
      });
    });
  }
}

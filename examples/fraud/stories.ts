// What a generated user does: a fraud, or something innocent that just misses a rule.
import type { Activity } from './activity.ts';
import type { Alert } from './rules.ts';

/** Gives a whole number from `least` to `most`. */
export type Random = (least: number, most: number) => number;

export interface Step {
  /** Milliseconds since the user's step before. */
  after: number;
  kind: Activity['kind'];
  cents: number;
  /** Not in the user's own city. */
  away?: boolean;
  /** The alert must name this step. */
  evidence?: boolean;
}

export interface Story {
  fraud?: Alert['rule'];
  steps: Step[];
}

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;

const login = (after: number): Step => ({ after, kind: 'login', cents: 0 });
const changePassword = (after: number): Step => ({ after, kind: 'password-change', cents: 0 });
const pay = (after: number, cents: number): Step => ({ after, kind: 'payment', cents });
const withdraw = (after: number, cents: number): Step => ({ after, kind: 'withdrawal', cents });
const away = (step: Step): Step => ({ ...step, away: true });
const evidence = (step: Step): Step => ({ ...step, evidence: true });

const innocent = (...steps: Step[]): Story => ({ steps });
const fraud = (rule: Alert['rule'], ...steps: Step[]): Story => ({ fraud: rule, steps });

/** One user in four is the victim of a fraud. */
export function randomStory(random: Random): Story {
  // Steps this close together often arrive in the wrong order.
  const soon = () => random(1, 3 * SECOND);
  const small = () => random(5_00, 50_00);
  const large = () => random(1_000_01, 3_000_00);
  const habit = Array.from({ length: random(5, 8) }, () => pay(random(1, 10 * MINUTE), small()));
  const tenTimesMean = Math.floor((10 * habit.reduce((sum, step) => sum + step.cents, 0)) / habit.length);

  const frauds = [
    fraud('rapid-payments', evidence(pay(0, 1_000_01)), evidence(pay(30 * SECOND - 1, 1_000_01))),
    fraud(
      'rapid-payments',
      evidence(pay(0, large())),
      pay(soon(), small()),
      evidence(pay(soon(), large())),
      pay(soon(), large()),
    ),
    fraud('unusual-amount', ...habit, evidence(pay(soon(), tenTimesMean + 1))),
    fraud('unusual-amount', ...habit, evidence(pay(soon(), large())), pay(soon(), small())),
    fraud('two-cities', ...habit, evidence(login(soon())), evidence(away(login(HOUR - 1)))),
    fraud('two-cities', evidence(login(0)), evidence(away(pay(soon(), small()))), pay(soon(), small())),
    fraud(
      'takeover',
      evidence(login(0)),
      evidence(changePassword(MINUTE)),
      evidence(withdraw(14 * MINUTE - 1, large())),
    ),
    fraud(
      'takeover',
      evidence(login(0)),
      login(soon()),
      evidence(changePassword(soon())),
      pay(soon(), small()),
      evidence(withdraw(soon(), large())),
      withdraw(soon(), large()),
    ),
  ];
  const nearMisses = [
    innocent(pay(0, large()), pay(30 * SECOND, large())),
    innocent(pay(0, large()), pay(soon(), 1_000_00)),
    innocent(pay(0, large()), withdraw(soon(), large())),
    innocent(...habit, pay(soon(), tenTimesMean)),
    innocent(...habit.slice(0, 4), pay(soon(), large()), pay(soon(), small())),
    innocent(...habit, withdraw(soon(), large())),
    innocent(...habit, away(login(HOUR)), away(pay(soon(), small()))),
    innocent(login(0), changePassword(MINUTE), withdraw(14 * MINUTE, large())),
    innocent(login(0), withdraw(soon(), large()), changePassword(soon())),
    innocent(changePassword(0), login(soon()), withdraw(soon(), large())),
  ];
  const stories = random(1, 4) === 1 ? frauds : nearMisses;
  return stories[random(0, stories.length - 1)]!;
}

import { refusal } from '../../base/errors.ts';
import { checkFunction, checkOptions } from '../../base/options.ts';
import { parseInteger, parseInterval } from '../../base/units.ts';
import { show } from '../../base/user-code.ts';
import type { AsyncPlan } from '../../operators/map-async.ts';
import type { AsyncTuning } from '../stream.ts';

const OPTIONS = ['concurrency', 'timeout', 'retries', 'retryDelay', 'retryIf', 'onError', 'order'];

export function asyncPlan(
  apply: AsyncPlan['apply'],
  lifecycle: object,
  options: AsyncTuning<never> & { onError?: unknown },
): AsyncPlan {
  checkOptions(options, OPTIONS, 'mapAsync()');
  const {
    concurrency = 100,
    timeout = '30s',
    retries = 0,
    retryDelay = '200ms',
    retryIf,
    onError,
    order = 'input',
  } = options;
  if (retryIf !== undefined) checkFunction(retryIf, 'The retryIf of mapAsync()');
  if (onError !== undefined && onError !== 'deadLetters' && typeof onError !== 'function')
    throw refusal(`The onError of mapAsync() is ${show(onError)}. Give a function, or 'deadLetters'.`);
  if (order !== 'input' && order !== 'none' && typeof order !== 'function')
    throw refusal(
      `The order of mapAsync() is ${show(order)}. Give 'input', 'none', or a function that returns a key.`,
    );
  return {
    apply,
    lifecycle,
    concurrency: parseInteger(concurrency, 'The concurrency of mapAsync()', 1, 100_000),
    timeoutMs: parseInterval(timeout, 'The timeout of mapAsync()'),
    retries: parseInteger(retries, 'The retries of mapAsync()', 0, Number.MAX_SAFE_INTEGER),
    retryDelayMs: parseInterval(retryDelay, 'The retryDelay of mapAsync()'),
    retryIf,
    onError: onError as AsyncPlan['onError'],
    isOrdered: order === 'input',
    keyOf: typeof order === 'function' ? (order as AsyncPlan['keyOf']) : undefined,
  };
}

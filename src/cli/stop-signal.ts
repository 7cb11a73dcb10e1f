import { stderrLogger } from '../base/log.ts';
import { EXIT_CODES } from './report.ts';

/** Aborted by the first Ctrl-C or SIGTERM. The second one ends the process, which loses nothing either. */
export function stopSignal(notice: string): AbortSignal {
  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      if (stop.signal.aborted) process.exit(EXIT_CODES.interrupted);
      stderrLogger.info(`${notice} Interrupt again to exit at once.`);
      stop.abort();
    });
  }
  return stop.signal;
}

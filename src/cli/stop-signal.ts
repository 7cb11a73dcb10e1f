import { stderrLogger } from '../base/log.ts';
import { EXIT_CODES } from './report.ts';

/** Under npx, one Ctrl-C can come twice: from the terminal, and passed on by npm. */
const ECHO_MS = 200;

/** Aborted by the first Ctrl-C or SIGTERM. The second one ends the process, which loses nothing either. */
export function stopSignal(notice: string): AbortSignal {
  const stop = new AbortController();
  let firstAt: number | undefined;
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      if (firstAt === undefined) {
        stderrLogger.info(`${notice} Interrupt again to exit at once.`);
        stop.abort();
        firstAt = performance.now();
      } else if (performance.now() - firstAt > ECHO_MS) process.exit(EXIT_CODES.interrupted);
    });
  }
  return stop.signal;
}

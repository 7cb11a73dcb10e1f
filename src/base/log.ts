export interface Logger {
  info(message: string): void;
  warn(message: string): void;
}

export const stderrLogger: Logger = {
  info: (message) => void process.stderr.write(`${printable(message)}\n`),
  warn: (message) => void process.stderr.write(`warning: ${printable(message)}\n`),
};

/** Shows control characters, other than line feeds, as escapes, so that names and values cannot drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

const LENGTH_BYTES = 4;

export function lengthPrefix(length: number): Buffer {
  const prefix = Buffer.allocUnsafe(LENGTH_BYTES);
  prefix.writeUInt32BE(length);
  return prefix;
}

/** Returns a function that takes a stream of bytes in any pieces, and calls back with each message in it. */
export function messageSplitter(onMessage: (message: Buffer) => void): (piece: Buffer) => void {
  let pieces: Buffer[] = [];
  let [held, needed] = [0, LENGTH_BYTES];
  return (piece) => {
    pieces.push(piece);
    held += piece.length;
    if (held < needed) return;
    let rest = pieces.length === 1 ? piece : Buffer.concat(pieces);
    const messages: Buffer[] = [];
    for (;;) {
      needed = LENGTH_BYTES + (rest.length < LENGTH_BYTES ? 0 : rest.readUInt32BE());
      if (rest.length < needed) break;
      messages.push(rest.subarray(LENGTH_BYTES, needed));
      rest = rest.subarray(needed);
    }
    [pieces, held] = [rest.length > 0 ? [rest] : [], rest.length];
    for (const message of messages) onMessage(message);
  };
}

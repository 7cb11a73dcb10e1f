import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';

/** Stands between a client and a server on loopback, to break their connections. */
export async function startProxy(serverPort: number) {
  const links = new Set<{ client: net.Socket; server: net.Socket; silent: boolean }>();
  let isRefusing = false;
  let cutAfterBytes = Infinity;
  let withheld = { after: Infinity, notify: () => {} };
  const proxy = net.createServer((client) => {
    if (isRefusing) return void client.destroy();
    const link = { client, server: net.connect(serverPort, '127.0.0.1'), silent: false };
    links.add(link);
    for (const socket of [client, link.server]) {
      socket.setNoDelay().on('error', () => undefined);
      socket.on('close', () => link.silent || cut(link));
    }
    client.on('data', (chunk) => {
      if (--withheld.after === 0) withheld.notify();
      else link.server.write(chunk);
    });
    link.server.on('data', (chunk) => {
      cutAfterBytes -= chunk.length;
      if (cutAfterBytes < 0) {
        cutAfterBytes = Infinity;
        // What was passed on so far still arrives.
        client.end();
        link.silent = true;
      } else if (!link.silent) client.write(chunk);
    });
  });
  const cut = (link: { client: net.Socket; server: net.Socket }) =>
    [link.client, link.server].forEach((s) => s.destroy());
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    links.forEach(cut);
    proxy.close();
  });
  return {
    port: (proxy.address() as net.AddressInfo).port,
    /** Once the server has sent this much more, the connection that carries it is closed. */
    cutAfter: (bytes: number) => void (cutAfterBytes = bytes),
    /** Does not pass on what clients send for the `after`th time from now, and calls `notify` then. */
    withhold: (after: number, notify: () => void) => void (withheld = { after, notify }),
    /** Closes the open connections, and each new one until it is called with false. */
    refuse(refuses: boolean) {
      isRefusing = refuses;
      if (refuses) links.forEach(cut);
    },
    /** The open connections stay open, and carry nothing more. */
    silence: () => links.forEach((link) => (link.silent = true)),
  };
}

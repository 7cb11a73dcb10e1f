import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { refusal } from '../base/errors.ts';

export interface UiAddress {
  readonly host: string;
  /** With 0, the system picks one. */
  readonly port: number;
  /** The names, beside IP addresses, under which it may be asked for. */
  readonly names: readonly string[];
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** From the values of `--ui` and `--ui-host`. */
export function parseAddress(text: string, names: readonly string[]): UiAddress {
  const [, inBrackets, name, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]+)):)?(\d{1,5})$/i.exec(text) ?? [];
  if (!(Number(port) <= 65535))
    throw refusal(
      `--ui is "${text}". Give a port, such as 8080, or an address and a port, such as 0.0.0.0:8080.`,
    );
  const unfit = names.find((it) => !/^[\w.-]+$/.test(domainToASCII(it)));
  if (unfit !== undefined)
    throw refusal(`--ui-host is "${unfit}". Give a host name without a port, such as jobs.example.com.`);
  const host = inBrackets ?? name ?? '127.0.0.1';
  const ownNames = ['localhost', host, ...names].map((it) => domainToASCII(it).replace(/\.$/, ''));
  return { host, port: Number(port), names: ownNames };
}

/** Guards against DNS rebinding: a web page can point its own host name at this machine, but not an IP address. */
export function isOwnHost(header: string | undefined, { names }: UiAddress): boolean {
  const [, inBrackets, name] = /^(?:\[([^\]]+)\]|([^:]+?)\.?)(?::\d+)?$/.exec(header ?? '') ?? [];
  const host = (inBrackets ?? name)?.toLowerCase();
  return host !== undefined && (isIP(host) !== 0 || names.includes(host));
}

export function isLoopback(ip: string): boolean {
  return LOOPBACK.check(ip, isIP(ip) === 6 ? 'ipv6' : 'ipv4');
}

export interface Address {
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

const HOST_AND_PORT = /^(?:\[([0-9a-f:.]+(?:%\w+)?)\]|([\w.-]+)):(\d{1,5})$/i;

/** Undefined unless the text is `HOST:PORT`. */
export function matchAddress(text: string): Address | undefined {
  const [, ipv6, name, port] = HOST_AND_PORT.exec(text) ?? [];
  const host = ipv6 ?? name;
  return host === undefined || Number(port) > 65_535 ? undefined : { host, port: Number(port) };
}

/** For the addresses of a loaded policy, which are known to be sound. */
export function parseAddress(text: string): Address {
  const address = matchAddress(text);
  if (!address) throw new Error(`"${text}" is not HOST:PORT`);
  return address;
}

import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { Failure } from "../failures.ts";

/**
 * Whether a `Host` header can't be a web page's own name. A page can point its name at this machine (DNS
 * rebinding), but it can't make the browser send an address, `localhost` or a name that the operator listed.
 */
export function isLocalHost(hostHeader: string, allowedHosts: readonly string[]): boolean {
  const name = hostName(hostHeader);
  return isIP(name) !== 0 || isLoopback(name) || allowedHosts.includes(name);
}

/** Whether a host name or address is reachable from this machine only. */
export function isLoopback(name: string): boolean {
  return /^(?:127(?:\.\d+){3}|::1|(?:.+\.)?localhost)$/i.test(name);
}

function hostName(hostHeader: string): string {
  return hostHeader
    .toLowerCase()
    .replace(/:\d*$/, "")
    .replace(/^\[|\]$/g, "");
}

/** For a request with no `Origin`, such as a page makes for an image. */
function mayBeFromPage(headers: IncomingHttpHeaders): boolean {
  // Node's fetch sends Sec-Fetch-Mode, but only browsers send Sec-Fetch-Site. `none` is a typed address.
  const site = headers["sec-fetch-site"];
  if (site !== undefined) return site !== "none";
  // Over plain HTTP they send it to loopback names only, and not to 0.0.0.0 or a private address.
  return (
    headers["accept-language"] !== undefined &&
    headers["user-agent"]?.startsWith("Mozilla/") === true &&
    !isLoopback(hostName(headers.host ?? ""))
  );
}

/** Keeps a web page from spending through a gateway that asks its callers for no key. */
export class BrowserGuard {
  readonly #allowedHosts: readonly string[];
  readonly #checksHost: boolean;
  #lastGoodHost: string | undefined;

  /** Off loopback the gateway has names that it can't know, so only the browser's own headers are checked. */
  constructor(allowedHosts: readonly string[], loopback: boolean) {
    this.#allowedHosts = allowedHosts;
    this.#checksHost = loopback || allowedHosts.length > 0;
  }

  check(headers: IncomingHttpHeaders): void {
    const { host, origin } = headers;
    if (this.#checksHost && host !== undefined && host !== this.#lastGoodHost) {
      if (!isLocalHost(host, this.#allowedHosts)) {
        throw new Failure("forbidden", "The Host header names another host. List it under gateway.allowed_hosts.");
      }
      this.#lastGoodHost = host;
    }
    if (origin === undefined ? mayBeFromPage(headers) : !this.#allows(origin)) {
      throw new Failure(
        "forbidden",
        "Web pages may not call this gateway. Give callers keys, or list the page's host under gateway.allowed_hosts.",
      );
    }
  }

  #allows(origin: string): boolean {
    const name = hostName(origin.replace(/^[a-z]+:\/\//i, ""));
    return isLoopback(name) || this.#allowedHosts.includes(name);
  }
}

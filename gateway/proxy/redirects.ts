import { pairName } from "./credentials.ts";
import type { Exchange } from "./exchange.ts";
import { headerName } from "./headers.ts";
import { upstreamPath } from "./target.ts";

/**
 * Points a `Location` that lies within the upstream back at the gateway, so that the next call is counted too, and
 * takes injected query credentials out of every header, since redirects and paging links echo the query.
 */
export function relinked(headers: readonly string[], exchange: Exchange): string[] {
  const { echoes } = exchange.mount;
  return headers.map((text, i) => {
    if (i % 2 === 0) return text;
    const value = headerName(headers[i - 1] as string).lower === "location" ? relocated(text, exchange) : text;
    return echoes.reduce((clean, [echo, harmless]) => clean.replaceAll(echo, harmless), value);
  });
}

function relocated(location: string, { mount: { upstream }, request, prefix }: Exchange): string {
  const from = upstream.origin + upstreamPath(upstream, request.path, "");
  if (!URL.canParse(location, from)) return location;
  const { origin, pathname, search, hash, href } = new URL(location, from);
  const base = upstream.basePath.replace(/\/$/, "");
  // Left relative, it would be taken for a path on the gateway, which may be another upstream's.
  if (origin !== new URL(from).origin || !`${pathname}/`.startsWith(`${base}/`))
    return URL.canParse(location) ? location : href;
  const query = search
    .slice(1)
    .split("&")
    .filter((pair) => !upstream.query.has(pairName(pair)))
    .join("&");
  // Two slashes in front would name a host.
  const path = (prefix + pathname.slice(base.length)).replace(/^\/*/, "/");
  return path + (query && `?${query}`) + hash;
}

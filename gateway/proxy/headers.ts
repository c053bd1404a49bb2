/** Which headers cross the gateway, in each direction. Lists hold names and values in turn. */

import { isCredentialName } from "./credentials.ts";

/** They describe one connection (RFC 9110 section 7.6.1). */
const HOP_BY_HOP = [
  "connection",
  "keep-alive",
  "proxy-connection",
  "proxy-authorization",
  "proxy-authenticate",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
];
/** The connection pool writes the first two. Some servers route by the others in place of the path that we matched. */
const NOT_FORWARDED = ["host", "expect", "x-original-url", "x-rewrite-url"];
/** They belong to one reply, and would be wrong or unsafe on a copy of it. */
const NOT_CACHED =
  /^(?:set-cookie2?|date|age|content-length|retry-after|mcp-session-id|www-authenticate|authentication-info|cache-status|.*ratelimit.*|.*rate-limit.*)$/;
/** They vouch for the exact bytes of a body. */
const OF_THE_BYTES = [
  "content-length",
  "content-encoding",
  "etag",
  "content-md5",
  "digest",
  "content-digest",
  "repr-digest",
  "accept-ranges",
];
const MAX_KNOWN_NAMES = 2000;

export interface HeaderName {
  readonly written: string;
  readonly lower: string;
  readonly forwarded: boolean;
  readonly relayed: boolean;
  readonly cached: boolean;
  readonly ofTheBytes: boolean;
  readonly credential: boolean;
  /** It may say that the upstream wants a pause. */
  readonly pacing: boolean;
}

const known = new Map<string, HeaderName>();

/** The same few names come again and again, so each is classified once. */
export function headerName(written: string): HeaderName {
  let name = known.get(written);
  if (name === undefined) {
    const lower = written.toLowerCase();
    const relayed = !HOP_BY_HOP.includes(lower) && !lower.startsWith("x-spendgate-");
    name = {
      written,
      lower,
      forwarded: relayed && !NOT_FORWARDED.includes(lower),
      relayed,
      cached: relayed && !NOT_CACHED.test(lower),
      ofTheBytes: OF_THE_BYTES.includes(lower),
      credential: isCredentialName(lower),
      pacing: /ratelimit|retry-after/.test(lower),
    };
    if (known.size >= MAX_KNOWN_NAMES) known.clear();
    known.set(written, name);
  }
  return name;
}

/** Drops the headers that a `Connection` header names as hop-by-hop. */
export function withoutNominated(headers: string[], connection: string | undefined): string[] {
  if (connection === undefined || connection === "keep-alive" || connection === "close") return headers;
  const nominated = connection.toLowerCase().split(/\s*,\s*/);
  return filterHeaders(headers, ({ lower }) => !nominated.includes(lower));
}

export function filterHeaders(headers: readonly string[], keep: (name: HeaderName) => boolean): string[] {
  const kept: string[] = [];
  for (let i = 0; i < headers.length; i += 2) {
    if (keep(headerName(headers[i] as string))) kept.push(headers[i] as string, headers[i + 1] as string);
  }
  return kept;
}

/** Repeats are joined by commas. */
export function headerValue(headers: readonly string[], lower: string): string | undefined {
  let value: string | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    if (headerName(headers[i] as string).lower === lower)
      value = value === undefined ? headers[i + 1] : `${value}, ${headers[i + 1]}`;
  }
  return value;
}

export function mediaTypeOf(contentType: string | undefined): string {
  if (contentType === undefined || contentType === "application/json") return contentType ?? "";
  const end = contentType.indexOf(";");
  return (end < 0 ? contentType : contentType.slice(0, end)).trim().toLowerCase();
}

/** The headers for a body that the gateway has decoded or edited. */
export function headersFor(body: Buffer, headers: readonly string[]): string[] {
  const kept = filterHeaders(headers, ({ ofTheBytes }) => !ofTheBytes);
  kept.push("content-length", String(body.length));
  return kept;
}

/** Who may use the admin port. */

import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isLocalHost } from "../proxy/browser.ts";
import { ApiError } from "./api-error.ts";

export interface AdminOptions {
  readonly token: string | undefined;
  /** The admin port listens on a loopback address. */
  readonly loopback: boolean;
}

/** A site whose name was pointed at 127.0.0.1 is same-origin to a browser; only `Host` gives it away. */
export function checkHost({ host = "" }: IncomingHttpHeaders, allowedHosts: readonly string[]): void {
  if (isLocalHost(host, allowedHosts)) return;
  throw new ApiError(
    403,
    "the admin port is on loopback and does not answer to this Host; if the name is yours, add it to gateway.allowed_hosts",
  );
}

/** Browsers say where a request comes from, and pages can't forge it. Other clients send neither header. */
export function checkSameOrigin({ origin, host, "sec-fetch-site": site }: IncomingHttpHeaders): void {
  const own =
    site === undefined
      ? origin === undefined || origin === `http://${host}` || origin === `https://${host}`
      : site === "same-origin" || site === "none";
  if (!own) throw new ApiError(403, "the admin API takes no requests from other sites' pages");
}

export function checkEnabled({ token, loopback }: AdminOptions): void {
  if (loopback || token) return;
  throw new ApiError(
    403,
    "the admin API and page are off: the admin port is not on loopback, and SPENDGATE_ADMIN_TOKEN is not set",
  );
}

export function hasToken({ authorization = "" }: IncomingHttpHeaders, { token }: AdminOptions): boolean {
  if (!token) return true;
  const sent = /^bearer +(.*)$/i.exec(authorization)?.[1] ?? "";
  // A secret kept in a file often ends in a line break, which no header can carry.
  return sent !== "" && timingSafeEqual(digest(sent), digest(token.trim()));
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

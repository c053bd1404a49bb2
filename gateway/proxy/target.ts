/** Which upstream a request is for, and what of its URL goes there. */

import { unescape as percentDecode } from "node:querystring";
import type { Upstream } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import { isLocalHost } from "./browser.ts";
import type { Mount, Site } from "./site.ts";

export interface Target {
  /** Undefined when no upstream serves the path. */
  readonly mount: Mount | undefined;
  /** From a `/s/<id>/` prefix. */
  readonly session: string | undefined;
  /** What the URL has before `path`: the session prefix and the upstream's name. */
  readonly prefix: string;
  readonly path: string;
  readonly query: string;
}

export function parseTarget(url: string, site: Site): Target {
  const target = url.charCodeAt(0) === 0x2f ? url : originForm(url, site);
  // Some servers drop a fragment and some don't, so it could hide a capped path.
  if (target.includes("#")) throw new Failure("bad_request", 'The URL has a "#". Write it as %23.');
  const mark = target.indexOf("?");
  const whole = mark < 0 ? target : target.slice(0, mark);
  let start = 0;
  let session: string | undefined;
  if (whole.startsWith("/s/")) {
    start = segmentEnd(whole, 3);
    session = percentDecode(whole.slice(3, start));
  }
  let mount = site.root;
  if (site.named.size > 0) {
    const end = segmentEnd(whole, start + 1);
    const named = site.named.get(whole.slice(start + 1, end));
    if (named !== undefined) {
      mount = named;
      start = end;
    }
  }
  return {
    mount,
    session,
    prefix: whole.slice(0, start),
    path: whole.slice(start),
    query: mark < 0 ? "" : target.slice(mark + 1),
  };
}

function segmentEnd(path: string, start: number): number {
  const end = path.indexOf("/", start);
  return end < 0 ? path.length : end;
}

/** HTTP lets a client send a whole URL, but one for another host is meant for a forward proxy. */
function originForm(url: string, site: Site): string {
  const [, host, rest = ""] = /^https?:\/\/([^/?#]*)(.*)$/is.exec(url) ?? [];
  if (host === undefined || !isLocalHost(host, site.policy.settings.allowedHosts)) {
    throw new Failure("bad_request", "This is a reverse proxy. Use its address as the base URL, not as HTTP_PROXY.");
  }
  return rest.startsWith("/") ? rest : `/${rest}`;
}

/** The path and query that the upstream receives. */
export function upstreamPath({ basePath }: Upstream, path: string, query: string): string {
  const full = path === "" ? basePath || "/" : (basePath.endsWith("/") ? basePath.slice(0, -1) : basePath) + path;
  return query === "" ? full : `${full}?${query}`;
}

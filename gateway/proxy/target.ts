/** Which upstream a request is for, and what of its URL goes there. */

import { unescape as percentDecode } from "node:querystring";
import { normalisePath } from "../../policies/paths.ts";
import type { Tool, Upstream } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import type { RequestHead } from "../protocols/protocol.ts";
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

/** Servers disagree on whether these separate segments, and so on how far a `..` beside them climbs. */
const DOUBTFUL_SEPARATOR = /%(?:25)*(?:2f|5c|3b|3f|23)|[\\;]|\/\//i;
const DOT_DOT_SEGMENT = /(?:^|\/|\\|%(?:25)*(?:2f|5c))(?:\.|%(?:25)*2e){2}(?:$|[/\\;%])/i;

/** The form of a path that routes match. */
export function routablePath(path: string): string {
  const normalised = normalisePath(path);
  if (normalised === path) return path;
  if (normalised === undefined || (DOT_DOT_SEGMENT.test(path) && DOUBTFUL_SEPARATOR.test(path))) {
    throw new Failure("bad_request", `The path has a ".." that could climb out of the upstream's base path.`);
  }
  if (/\p{Cc}/u.test(normalised)) throw new Failure("bad_request", "The path has an escaped control character.");
  return normalised;
}

/** The first tool whose route the upstream could take the request for. */
export function routedTool({ routed }: Mount, request: RequestHead): Tool | undefined {
  for (const tool of routed) {
    const { route } = tool;
    if (route.matches(request.normalisedPath) && (route.method === undefined || mayMean(request, route.method)))
      return tool;
  }
  return undefined;
}

/** Servers run a HEAD as a GET, and many let a header or a param stand in for the method. */
function mayMean({ method, headers, query }: RequestHead, routeMethod: string): boolean {
  if (method === routeMethod || (method === "HEAD" && routeMethod === "GET")) return true;
  const overrides = [
    headers["x-http-method-override"],
    headers["x-http-method"],
    headers["x-method-override"],
    new URLSearchParams(query).getAll("_method"),
  ];
  return overrides.join().toUpperCase().includes(routeMethod);
}

/** The path and query that the upstream receives. */
export function upstreamPath({ basePath }: Upstream, path: string, query: string): string {
  const full = path === "" ? basePath || "/" : (basePath.endsWith("/") ? basePath.slice(0, -1) : basePath) + path;
  return query === "" ? full : `${full}?${query}`;
}

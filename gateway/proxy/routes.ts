/** Which tool a request's path and method name, however they are spelled. */

import { unescape as percentDecode } from "node:querystring";
import { normalisePath } from "../../policies/paths.ts";
import type { Tool } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import type { Request } from "../protocols/protocol.ts";
import type { Mount } from "./site.ts";

/** Some servers resolve it and some take it for a name, so no one route could be said to match. */
const DOT_DOT_SEGMENT = /(?:^|\/|\\|%(?:25)*(?:2f|5c))(?:%(?:25)*20)*(?:\.|%(?:25)*2e){2}(?:$|[/\\;%])/i;
const MAX_KNOWN_PATHS = 4096;
const MAX_KNOWN_PATH_LENGTH = 256;
const FORM_TYPE = /^(?:application\/x-www-form-urlencoded|multipart\/)/i;
const MULTIPART_METHOD = /name="?_method"?\r\n(?:.+\r\n){0,8}\r\n(\w+)/gi;

/** The form of a path that routes match. */
export function routablePath(path: string): string {
  const normalised = normalisePath(path);
  if (normalised === path) return path;
  if (normalised === undefined || DOT_DOT_SEGMENT.test(path)) {
    throw new Failure("bad_request", 'The path has a ".." segment. Resolve it before sending.');
  }
  if (/\p{Cc}/u.test(normalised)) throw new Failure("bad_request", "The path has an escaped control character.");
  return normalised;
}

/** The first tool whose route the upstream could take the request for. Throws if it could take it for two. */
export function routedTool(mount: Mount, request: Request): Tool | undefined {
  if (mount.routed.length === 0) return undefined;
  let tool = toolFor(mount, request.method, request.normalisedPath);
  for (const method of overrides(request) ?? []) {
    const other = toolFor(mount, method, request.normalisedPath);
    if (tool !== undefined && other !== undefined && other !== tool) {
      throw new Failure("bad_request", `A method override makes this call either ${tool.name} or ${other.name}.`);
    }
    tool ??= other;
  }
  return tool;
}

/** Whether a `_method` field in the body could change which route matches. */
export function bodyMayRoute(mount: Mount, request: Request): boolean {
  return (
    isFormPost(request) &&
    toolsAt(mount, request.normalisedPath).some(({ route }) => (route.method ?? "POST") !== "POST")
  );
}

/** Servers run a HEAD as a GET. */
function toolFor(mount: Mount, method: string, path: string): Tool | undefined {
  for (const tool of toolsAt(mount, path)) {
    const wanted = tool.route.method ?? method;
    if (wanted === method || (method === "HEAD" && wanted === "GET")) return tool;
  }
  return undefined;
}

/** The same paths come again and again, so each is tried against the routes once. */
function toolsAt({ routed, routedByPath }: Mount, path: string): Mount["routed"] {
  let tools = routedByPath.get(path);
  if (tools === undefined) {
    tools = routed.filter(({ route }) => route.matches(path));
    if (routedByPath.size >= MAX_KNOWN_PATHS) routedByPath.clear();
    // The copy lets go of the URL that the path was cut from.
    if (path.length <= MAX_KNOWN_PATH_LENGTH) routedByPath.set(Buffer.from(path).toString(), tools);
  }
  return tools;
}

/** Many servers let a header or a param stand in for the method. */
function overrides(request: Request): Set<string> | undefined {
  const { headers, query, body } = request;
  let named = `${headers["x-http-method-override"] ?? ""} ${headers["x-http-method"] ?? ""} ${headers["x-method-override"] ?? ""}`;
  named += methodFields(query);
  if (body !== undefined && isFormPost(request)) {
    const form = body.toString("latin1");
    named += methodFields(form);
    for (const [, method] of form.matchAll(MULTIPART_METHOD)) named += ` ${method}`;
  }
  return named.length === 2 ? undefined : new Set(named.toUpperCase().match(/[A-Z-]+/g));
}

function isFormPost({ method, headers }: Request): boolean {
  return method === "POST" && FORM_TYPE.test(String(headers["content-type"]));
}

/** Each letter may be escaped. PHP reads a dot in a name as an underscore. */
const METHOD_FIELD = /(?:^|[&;])(?:[_.]|%5f|%2e)(?:m|%6d)(?:e|%65)(?:t|%74)(?:h|%68)(?:o|%6f)(?:d|%64)=([^&;]{1,64})/gi;

function methodFields(form: string): string {
  if (form.search(METHOD_FIELD) < 0) return "";
  let methods = "";
  for (const [, method = ""] of form.matchAll(METHOD_FIELD)) methods += ` ${percentDecode(method)}`;
  return methods;
}

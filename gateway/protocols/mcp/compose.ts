/** The calls that the gateway makes itself, for a gate whose fallback is an MCP tool. */

import { editMembers } from "../json/edit.ts";
import type { Params, Request } from "../protocol.ts";

/** Another tool of the same server is called in the caller's own MCP session, with its id and progress token. */
export function callInstead(original: Request, name: string, params: Params): Request | undefined {
  if (original.body === undefined) return undefined;
  const body = editMembers(original.body, { name, arguments: params }, ["inputResponses", "requestState"], ["params"]);
  // These mirror the first tool's name and arguments, and a server refuses headers that differ from the body.
  const headers = Object.fromEntries(Object.entries(original.headers).filter(([key]) => !key.startsWith("mcp-param-")));
  if (headers["mcp-name"] !== undefined) headers["mcp-name"] = name;
  headers["content-length"] = String(body.length);
  return { ...original, headers, body };
}

/** Nothing of a request to another upstream may come along, so there is no session: the server must need none. */
export function callAfresh(name: string, params: Params): Request {
  const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: params } };
  return {
    method: "POST",
    path: "",
    normalisedPath: "/",
    query: "",
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
    upgrade: false,
    body: Buffer.from(JSON.stringify(message)),
  };
}

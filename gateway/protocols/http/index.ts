/** Any HTTP API: every request is one call, and its params are its query string overlaid by its body. */

import { normalisePath } from "../../../policies/paths.ts";
import type { Route } from "../../../policies/policy.ts";
import type { Params, ProtocolFactory, Request } from "../protocol.ts";
import { judgedParams } from "../spellings.ts";
import { HttpDialogue } from "./dialogue.ts";
import { editForm } from "./form.ts";
import { printableError } from "./reply.ts";

export const http: ProtocolFactory = (upstream, hooks) => {
  const judged = judgedParams(upstream, hooks);
  return {
    namesCalls: false,
    needsBody: () => false,
    open: (request) => new HttpDialogue(request, judged),
    errorBody: (_status, code, message) => ({ status: code, message, ...printableError(message) }),
    compose: (_name, tool, params, original) => tool?.route && compose(tool.route, params, original),
  };
};

/** The original's headers are left behind: they may hold its own upstream's credentials. */
function compose(route: Route, params: Params, original: Request): Request | undefined {
  const normalisedPath = normalisePath(route.path);
  if (normalisedPath === undefined) return undefined;
  const method = route.method ?? original.method;
  const body = ["POST", "PUT", "PATCH"].includes(method) ? Buffer.from(JSON.stringify(params)) : undefined;
  return {
    method,
    path: route.path,
    normalisedPath,
    query: body ? "" : editForm("", params, []),
    headers: { accept: "application/json", ...(body && { "content-type": "application/json" }) },
    upgrade: false,
    body,
  };
}

/** The protocols of model providers. They differ only in whose prices and errors they assume. */

import { normalisePath } from "../../../policies/paths.ts";
import type { Params, ProtocolFactory, Request, RequestHead } from "../protocol.ts";
import { judgedParams } from "../spellings.ts";
import { type Host, ModelDialogue, ProviderDialogue } from "./dialogue.ts";
import { endpointOf, modelInPath } from "./endpoints.ts";
import { type Dialect, errorBody } from "./errors.ts";
import { PriceBook } from "./prices.ts";

function modelProtocol(dialect: Dialect, usualProvider: string): ProtocolFactory {
  return (upstream, hooks) => {
    const prices = new PriceBook(upstream, usualProvider);
    const routes = upstream.tools.flatMap(({ route }) => route ?? []);
    const host: Host = { name: upstream.name, dialect, prices, routes, judged: judgedParams(upstream, hooks) };
    const base = (normalisePath(upstream.basePath) ?? "").replace(/^\/$/, "");
    const pathOf = ({ normalisedPath }: RequestHead): string => (normalisedPath === "/" ? base : base + normalisedPath);
    return {
      namesCalls: true,
      needsBody: (request) => endpointOf(request, pathOf(request)).api !== undefined,
      open(request) {
        const path = pathOf(request);
        const endpoint = endpointOf(request, path);
        if (endpoint.api === undefined) return new ProviderDialogue(host, endpoint, request);
        return new ModelDialogue(host, endpoint, endpoint.api, modelInPath(path), request);
      },
      errorBody: (status, code, message) => errorBody(dialect, status, code, message),
      compose: (_name, tool, params, original) => tool?.route && compose(tool.route.path, params, original),
    };
  };
}

/** Of the original's headers and query, only what picks a format is kept: the rest may be another host's credentials. */
function compose(path: string, params: Params, original: Request): Request | undefined {
  const normalisedPath = normalisePath(path);
  if (normalisedPath === undefined) return undefined;
  const formats = Object.entries(original.headers).filter(([name]) => /^anthropic-(?:version|beta)$/.test(name));
  return {
    method: "POST",
    path,
    normalisedPath,
    query: new URLSearchParams(original.query).get("alt") === "sse" ? "alt=sse" : "",
    headers: { ...Object.fromEntries(formats), "content-type": "application/json" },
    upgrade: false,
    body: Buffer.from(JSON.stringify(modelInPath(normalisedPath) ? { ...params, model: undefined } : params)),
  };
}

export const openai = modelProtocol("openai", "openai");
export const anthropic = modelProtocol("anthropic", "anthropic");
export const gemini = modelProtocol("gemini", "google");

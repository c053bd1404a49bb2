/** The protocols of model providers. They differ only in whose prices and errors they assume. */

import { normalisePath } from "../../../policies/paths.ts";
import type { ProtocolFactory, RequestHead } from "../protocol.ts";
import { type Host, ModelDialogue, ProviderDialogue } from "./dialogue.ts";
import { endpointOf, modelInPath } from "./endpoints.ts";
import { type Dialect, errorBody } from "./errors.ts";
import { PriceBook } from "./prices.ts";

function modelProtocol(dialect: Dialect, usualProvider: string): ProtocolFactory {
  return (upstream) => {
    const host: Host = { name: upstream.name, dialect, prices: new PriceBook(upstream, usualProvider) };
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
      compose(_name, tool, params, original) {
        const path = tool?.route?.path;
        if (path === undefined) return undefined;
        const body = Buffer.from(JSON.stringify(params));
        const headers = { ...original.headers, "content-type": "application/json", "content-length": `${body.length}` };
        return {
          method: "POST",
          path,
          normalisedPath: normalisePath(path) ?? path,
          query: "",
          headers,
          upgrade: false,
          body,
        };
      },
    };
  };
}

export const openai = modelProtocol("openai", "openai");
export const anthropic = modelProtocol("anthropic", "anthropic");
export const gemini = modelProtocol("gemini", "google");

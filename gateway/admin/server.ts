import { createServer, type IncomingMessage, type Server } from "node:http";
import { CONTENT_TYPE } from "../metrics/family.ts";
import type { Metrics } from "../metrics/metrics.ts";
import type { Runtime } from "../runtime.ts";
import { StoreUnavailable } from "../stores/store.ts";
import { type AdminOptions, checkEnabled, checkHost, checkSameOrigin, hasToken } from "./access.ts";
import { ApiError } from "./api-error.ts";
import { readAsset } from "./assets.ts";

interface Reply {
  readonly status: number;
  readonly type: string;
  readonly body: string | Buffer;
}

const REPLY_HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  // Lets a client tell this port from the agents' one, whose upstream may answer 200 to anything.
  "spendgate-admin": "1",
};

/** Metrics, health, the admin API and the page. The caller listens and closes. */
export function createAdminServer(runtime: Runtime, metrics: Metrics, options: AdminOptions): Server {
  async function route(request: IncomingMessage): Promise<Reply> {
    const { headers, url = "" } = request;
    const [path = ""] = url.split("?", 1);
    if (path === "/healthz") return plain(200, "ok");
    // A lost store leaves it ready: it still answers from the cache, and every other gateway has lost it too.
    if (path === "/readyz") return runtime.state().ready ? plain(200, "ready") : plain(503, "draining");
    if (options.loopback) checkHost(headers, runtime.policy().settings.allowedHosts);
    if (path === "/metrics") return { status: 200, type: CONTENT_TYPE, body: await metrics.render() };
    checkEnabled(options);
    if (!path.startsWith("/api/")) return page(path, hasToken(headers, options));
    checkSameOrigin(headers);
    if (!hasToken(headers, options)) throw new ApiError(401, "the admin token is missing or wrong");
    const { answer } = await import("./api.ts");
    const query = new URLSearchParams(url.slice(path.length));
    return json(200, await answer({ runtime, metrics }, request, path, query));
  }

  function explain(error: unknown): Reply {
    if (error instanceof ApiError) return json(error.status, { error: error.message });
    if (error instanceof StoreUnavailable) return json(503, { error: "the gateway cannot reach its store" });
    runtime.log.error({ err: error }, "an admin request failed");
    return json(500, { error: "the request failed; the gateway's log says why" });
  }

  return createServer((request, response) => {
    void route(request)
      .catch(explain)
      .then(({ status, type, body }) => {
        if (status === 401) response.setHeader("www-authenticate", 'Bearer realm="spendgate"');
        response.writeHead(status, {
          ...REPLY_HEADERS,
          "content-type": type,
          "content-length": Buffer.byteLength(body),
        });
        response.end(body);
      });
  });
}

/** The page's files hold no figures. Without the token it comes as a 401, and asks for one. */
async function page(path: string, authorized: boolean): Promise<Reply> {
  const asset = await readAsset(path === "/" ? "index.html" : path.slice(1));
  if (asset === undefined)
    throw new ApiError(404, "this is the admin port, which serves /, /metrics, /healthz, /readyz and /api/");
  return { status: path === "/" && !authorized ? 401 : 200, ...asset };
}

function plain(status: number, text: string): Reply {
  return { status, type: "text/plain; charset=utf-8", body: `${text}\n` };
}

function json(status: number, value: unknown): Reply {
  return { status, type: "application/json", body: `${JSON.stringify(value)}\n` };
}

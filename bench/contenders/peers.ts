/** The other proxies, each set up as its documentation advises for speed, with a cap per session. */

import { startNginx } from "../rig/nginx.ts";
import { CONTENDER_CORE, freePort, loopback, repo, until } from "../rig/rig.ts";
import { getText } from "../rig/upstreams.ts";
import { packageVersion, programVersion } from "../rig/versions.ts";
import { CAP, type Contender } from "./contender.ts";

function nodePeer(name: string, packageName: string, ...args: string[]): Contender {
  return {
    name,
    version: () => packageVersion(`bench/node_modules/${packageName}`),
    async start(rig, { upstream, redis }) {
      const port = await freePort();
      const server = rig.start(CONTENDER_CORE, [process.execPath, repo(`bench/peers/${name}.js`), ...args], {
        NODE_ENV: "production",
        PORT: String(port),
        UPSTREAM: upstream.url,
        CAP: String(CAP),
        ...(redis && { REDIS: redis }),
        ...(upstream.ca && { NODE_EXTRA_CA_CERTS: upstream.ca }),
      });
      await server.listening(port);
      return { url: loopback(port), pid: server.pid };
    },
  };
}

export const fastify = nodePeer("fastify", "fastify");
export const httpProxy = nodePeer("http-proxy-3", "http-proxy-3");

const portkeyServer = nodePeer("portkey", "@portkey-ai/gateway", "--headless");

/** It enforces nothing, and each call names its upstream. */
export const portkey: Contender = {
  ...portkeyServer,
  start: async (rig, setup) => ({
    ...(await portkeyServer.start(rig, setup)),
    headers: { "x-portkey-provider": "openai", "x-portkey-custom-host": `${setup.upstream.url}/v1` },
  }),
};

export const nginx: Contender = {
  name: "nginx",
  version: () => programVersion("nginx", "-v"),
  async start(rig, { upstream }) {
    const port = await freePort();
    const { protocol, host } = new URL(upstream.url);
    const server = startNginx(
      rig,
      CONTENDER_CORE,
      `limit_req_zone $http_x_session_id zone=sessions:64m rate=1r/m;
      upstream api { server ${host}; keepalive 256; keepalive_requests 1000000000; }
      server {
        listen 127.0.0.1:${port};
        location / {
          limit_req zone=sessions burst=${CAP - 1} nodelay;
          limit_req_status 429;
          proxy_pass ${protocol}//api;
          proxy_http_version 1.1;
          proxy_set_header connection "";
          proxy_buffering off;
          proxy_buffer_size 64k;
          proxy_buffers 4 64k;
        }
      }`,
    );
    await server.listening(port);
    return { url: loopback(port), pid: server.pid };
  },
};

export const traefik: Contender = {
  name: "traefik",
  version: () => programVersion("traefik", "version"),
  async start(rig, { upstream }) {
    const port = await freePort();
    const rateLimit = { average: 1, period: "1m", burst: CAP, sourceCriterion: { requestHeaderName: "x-session-id" } };
    const http = {
      routers: {
        api: { rule: "PathPrefix(`/`)", service: "api", middlewares: ["cap"] },
        ready: { rule: "Path(`/ready`)", service: "ping@internal", priority: 100 },
      },
      middlewares: { cap: { rateLimit } },
      services: { api: { loadBalancer: { servers: [{ url: upstream.url }] } } },
    };
    const config = {
      global: { checkNewVersion: false, sendAnonymousUsage: false },
      entryPoints: { web: { address: `127.0.0.1:${port}` } },
      ping: { entryPoint: "web", manualRouting: true },
      providers: { file: { filename: rig.file("routes.yaml", JSON.stringify({ http })), watch: false } },
    };
    const file = rig.file("traefik.yaml", JSON.stringify(config));
    const server = rig.start(CONTENDER_CORE, ["traefik", `--configFile=${file}`], { GOMAXPROCS: "1" });
    await server.listening(port);
    // It listens before it has read its routes.
    await until("Traefik's routes", async () => (await getText(`${loopback(port)}/ready`)) === "OK");
    return { url: loopback(port), pid: server.pid };
  },
};

/** No proxy at all: what added latency is measured from. */
export const direct: Contender = {
  name: "direct",
  version: () => "",
  start: async (_rig, { upstream }) => ({ url: upstream.url }),
};

// The peers are JavaScript so that, like the built gateway, they run with no loader.

import proxy from "@fastify/http-proxy";
import rateLimit from "@fastify/rate-limit";
import Fastify from "fastify";

const { PORT, UPSTREAM, CAP, REDIS } = process.env;
const redis = REDIS && new (await import("ioredis")).Redis(REDIS, { enableAutoPipelining: true });

const app = Fastify();
await app.register(rateLimit, {
  max: Number(CAP),
  timeWindow: 86_400_000,
  keyGenerator: (request) => request.headers["x-session-id"],
  redis,
});
await app.register(proxy, {
  upstream: UPSTREAM,
  // No URL comes twice, so a cache of parsed URLs would only cost.
  disableCache: true,
  // The default of 128 would hold back open streams.
  undici: { connections: null },
});
await app.listen({ port: Number(PORT), host: "127.0.0.1", backlog: 4096 });

import { after } from "node:test";
import { openRedisStore } from "../../../gateway/stores/redis/store.ts";
import { needsPrograms } from "../../support/needs.ts";
import { cluster, needsRedis, redis, sentinel } from "../../support/redis.ts";
import { conformance } from "../conformance.ts";

/** Servers are started once, for the whole file, and each test has its own prefix on them. */
const cleanups = [];
const file = { after: (cleanup) => cleanups.push(cleanup) };
after(async () => {
  for (const cleanup of cleanups) await cleanup();
});

function on(start) {
  let server;
  let stores = 0;
  return async (t, options) => {
    server ??= start();
    const store = await openRedisStore(`${(await server).url}&prefix=test${++stores}`, options);
    t.after(() => store.close());
    return store;
  };
}

const servers = [
  ["Redis", () => redis(file), needsRedis],
  ["Valkey", () => redis(file, { program: "valkey-server" }), needsPrograms("valkey-server")],
  ["TLS", () => redis(file, { tls: true, password: "p@ss/w:rd" }), needsPrograms("redis-server", "openssl")],
  ["Sentinel", () => sentinel(file, { password: "secret" }), needsRedis],
  ["Cluster", () => cluster(file), needsRedis],
];
for (const [name, start, needs] of servers) conformance(name, on(start), needs);

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { readPolicy } from "../../../gateway/config.ts";
import { Connections } from "../../../gateway/proxy/connections.ts";
import { buildSite } from "../../../gateway/proxy/site.ts";
import { gateway, policyFile, tempDir } from "../../support/gateway.ts";
import { serve } from "../../support/process.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { capAt, gate, policy, send, setUp, used } from "./support.ts";

const KEY = "gateway-key-of-acme-1";
const KEYS = {
  tenants: { acme: { keys: [KEY, "gateway-key-of-acme-2"] }, bolt: { keys: ["gateway-key-of-bolt"] } },
  service_keys: ["gateway-key-of-backend"],
};

async function me(running, headers, prefix = "") {
  return (await send(running, `${prefix}/_spendgate/me`, { headers })).json;
}

test("a gateway key is taken from every accepted place, and never goes upstream", async (t) => {
  const basic = (text) => `Basic ${Buffer.from(text).toString("base64")}`;
  const places = [
    ...["x-spendgate-key", "x-api-key", "api-key", "x-goog-api-key", "x-subscription-token"].map((name) => [
      "",
      { [name]: KEY },
    ]),
    ...[`Bearer ${KEY}`, `bearer  ${KEY}`, KEY, basic(`${KEY}:`), basic(`me:${KEY}`)].map((authorization) => [
      "",
      { authorization },
    ]),
    ["", { "x-spendgate-key": KEY, authorization: `Bearer ${KEY}`, "x-api-key": "gateway-key-of-bolt" }],
    [`?key=${KEY}`, {}],
    [`?api%5Fkey=${KEY.replace("-", "%2D")}`, {}],
  ];
  const { api, running } = await setUp(t, { ...KEYS, api: { headers: { "x-api-key": "provider-key" } } });
  for (const [query, headers] of places) {
    assert.equal((await send(running, `/api/search${query}`, { headers })).status, 200);
    const { url, headers: got } = api.seen.at(-1);
    assert.deepEqual(
      [url, Object.keys(got), got["x-api-key"]],
      ["/search", ["host", "connection", "x-api-key"], "provider-key"],
    );
  }
  assert.equal(await used(running, { "x-spendgate-key": "gateway-key-of-acme-2" }), places.length);
});

test("a wrong key is 401, a tenant's key names its tenant, and a service key names any", async (t) => {
  const { api, running } = await setUp(t, KEYS);
  for (const headers of [{}, { "x-tenant-id": "acme" }, { "x-api-key": `${KEY}x` }, { "x-spendgate-key": "nope" }]) {
    for (const path of ["/api/search", "/_spendgate/me", "/nowhere"]) {
      assert.equal((await send(running, path, { headers })).status, 401);
    }
  }
  assert.equal(api.seen.length, 0);
  assert.equal((await me(running, { "x-spendgate-key": KEY, "x-tenant-id": "bolt" })).tenant, "acme");
  assert.equal((await me(running, { "x-api-key": "gateway-key-of-backend", "x-tenant-id": "new" })).tenant, "new");
  await send(running, "/api/search", { headers: { "x-spendgate-key": KEY, authorization: "Bearer my-own" } });
  assert.equal(api.seen[0].headers.authorization, "Bearer my-own");
});

test("a session is named by the URL or by the headers that agents send", async (t) => {
  const { running } = await setUp(t);
  const names = [
    "x-session-id",
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-opencode-session",
    "helicone-session-id",
    "x-litellm-trace-id",
    "thread-id",
  ];
  for (const name of names) assert.equal((await me(running, { [name]: "one", "mcp-session-id": "m" })).session, "one");
  assert.equal((await me(running, { baggage: "a=1, session.id=a%20b;p" })).session, "a b");
  assert.equal((await me(running, { "x-codex-turn-metadata": '{"session_id":"cx"}' })).session, "cx");
  assert.equal((await me(running, { "x-session-id": "one" }, "/s/caf%C3%A9")).session, "café");
  assert.equal((await me(running, { "x-session-id": "caf\xc3\xa9" })).session, "café");
  assert.doesNotMatch((await me(running, { "mcp-session-id": "resumable" })).session, /resumable|unnamed/);
});

test("calls with no session share one for each tenant, credential and day", async (t) => {
  let nowMs = Date.UTC(2027, 0, 1, 12);
  const { running } = await setUp(t, { hooks: [capAt(1)] }, undefined, { clock: () => nowMs });
  let n = 0;
  const ask = (headers) => send(running, `/api/search?query=${n++}`, { headers });
  assert.equal((await ask()).status, 200);
  assert.match((await ask({ "idempotency-key": "1", "x-session-id": "" })).json.message, /No session was named/);
  assert.equal((await ask({ "x-tenant-id": "other" })).status, 200);
  assert.equal((await ask({ "x-api-key": "other" })).status, 200);
  nowMs += 13 * 3_600_000;
  assert.equal((await ask()).status, 200);
});

test("a header names a call only when nothing else does", async (t) => {
  const api = await upstream(t);
  const running = await gateway(t, { config: policy(api.url, { hooks: [capAt(0)] }), upstream: api.url });
  const status = async (path, name) => (await send(running, path, { headers: name && { "x-tool-name": name } })).status;
  assert.equal(await status("/api/search", "free"), 429);
  assert.equal(await status("/api/other"), 200);
  for (const name of ["web.search", "Web__Search", ["web.search", "web.search"]])
    assert.equal(await status("/x", name), 429);
  assert.equal(await status("/x", ["free", "web.search"]), 400);
  assert.match((await send(running, "/x")).json.message, /x-tool-name, or start the gateway with --tool/);
  assert.equal(api.seen.length, 1);
});

test("/_spendgate/me says what is left, and costs nothing", async (t) => {
  const limits = [{ id: "bill", per: "session", usd: 1 }];
  const { running } = await setUp(t, { limits, search: { cost_usd: 0.25 } });
  await send(running, "/s/a/api/search");
  await me(running, {}, "/s/a");
  assert.deepEqual(await me(running, {}, "/s/a"), {
    tenant: "default",
    session: "a",
    blocked: false,
    used: { calls: 1, tokens: 0, usd: 0.25 },
    tool_calls: { "web.search": 1 },
    limits: [{ id: "bill", per: "session", unit: "usd", limit: 1, used: 0.25, held: 0, remaining: 0.75 }],
  });
  assert.equal((await me(running, { "x-tenant-id": "other" }, "/s/a")).used.calls, 0);
});

test("/_spendgate/me spells tools as the policy and the metrics do", async (t) => {
  const { running } = await setUp(t, { limits: [{ per: "session", tool: "web.search", calls: 5 }] });
  await send(running, "/api/other");
  const { limits, tool_calls } = await me(running);
  assert.deepEqual([limits[0].tool, tool_calls], ["web.search", { "api.request": 1 }]);
});

test("injected credentials are not served off loopback without keys or trust_network", async (t) => {
  const connections = new Connections({});
  t.after(() => connections.close());
  const { url } = await upstream(t);
  const offLoopback = async (settings) =>
    buildSite(await readPolicy([policyFile(t, policy(url, settings))], { env: {}, flags: {} }), connections, false);
  for (const api of [{ headers: { "x-key": "k" } }, { query: { key: "k" } }]) {
    await assert.rejects(offLoopback({ api }), /could spend with the credentials of upstream api/);
    await offLoopback({ api, trust_network: true });
    await offLoopback({ api, ...KEYS });
  }
});

test("a web page can't spend through a gateway that has no keys", async (t) => {
  const { running } = await setUp(t, { allowed_hosts: ["app.test"] });
  const browser = { "user-agent": "Mozilla/5.0", "accept-language": "en" };
  for (const [headers, status] of [
    [{ origin: "https://page.test" }, 403],
    [{ origin: "null" }, 403],
    [{ "sec-fetch-site": "cross-site" }, 403],
    [{ host: "rebound.test" }, 403],
    [{ host: "0.0.0.0:8080", ...browser }, 403],
    [{ host: "0.0.0.0:8080", "user-agent": "curl/8" }, 200],
    [{ "sec-fetch-site": "none", ...browser }, 200],
    [{ host: "app.test", origin: "https://app.test" }, 200],
  ]) {
    assert.equal((await send(running, "/api/search", { headers })).status, status, JSON.stringify(headers));
  }
});

test("injected credentials replace the caller's, and are in no log, header or error", async (t) => {
  const api = await upstream(t, ({ url }, res) => {
    if (url.startsWith("/die")) res.destroy();
    else res.writeHead(302, { location: url, link: `<${url}>`, "x-login": encodeURIComponent(url) }).end();
  });
  const injected = { headers: { authorization: "Bearer {{env.A}}" }, query: { key: "{{env.B}}" } };
  const audit = join(tempDir(t), "audit.jsonl");
  const running = await serve(
    t,
    [policyFile(t, policy(api.url, { api: injected })), "--store", "memory", "--audit", audit],
    {
      env: { A: "hush-header-value", B: "hush query/~value", SPENDGATE_LOG_LEVEL: "debug" },
    },
  );
  const moved = await send(running, "/api/search?k%65y=mine&q=1", { headers: { authorization: "mine" } });
  assert.equal(api.seen[0].url, "/search?q=1&key=hush+query%2F%7Evalue");
  assert.equal(api.seen[0].headers.authorization, "Bearer hush-header-value");
  assert.equal(moved.headers.location, "/api/search?q=1");
  const failed = await send(running, "/api/die");
  const metrics = await send({ url: running.adminUrl }, "/metrics");
  const { stderr } = await running.kill("SIGTERM");
  assert.doesNotMatch(
    JSON.stringify([moved.headers, failed.headers, failed.text, metrics.text, stderr, readFileSync(audit, "utf8")]),
    /hush/,
  );
});

test("an injected setting is not mistaken for a credential in reply headers", async (t) => {
  const query = { format: "json", count: "2", key: "2" };
  const { running } = await setUp(t, { api: { query } }, (_, res) => sendJson(res, {}));
  const { headers } = await send(running, "/api/search");
  assert.deepEqual([headers["content-type"], headers["content-length"]], ["application/json", "2"]);
});

test("no path climbs out of the base path or chooses a host", async (t) => {
  const [api, other] = [await upstream(t), await upstream(t)];
  const running = await gateway(t, { config: policy(`${api.url}/v1`) });
  for (const path of [
    "/..",
    "/../x",
    "/%2e%2E/x",
    "/.%2e%2fx",
    "/%252e%252e/x",
    "/..;/x",
    "/a/..\\..\\x",
    "/a%2fb/../../x",
    "/a/%20../b",
  ]) {
    assert.equal((await send(running, `/api${path}`)).status, 400, path);
  }
  const { host } = new URL(other.url);
  for (const path of [`/api//${host}/x`, `/api/@${host}`, `${other.url}/api/x`, "/api/a..b/...c"])
    await send(running, path, { headers: { host } });
  assert.deepEqual(
    api.seen.map(({ url }) => url),
    [`/v1//${host}/x`, `/v1/@${host}`, "/v1/x", "/v1/a..b/...c"],
  );
  assert.equal(other.seen.length, 0);
});

test("no spelling of a path or method escapes a cap", async (t) => {
  const tools = { "web.free": { match: "PUT /search" }, "web.page": { match: "/page/*" } };
  const limits = [{ per: "global", tool: "web.page", calls: 0 }];
  const { api, running } = await setUp(t, { hooks: [capAt(0)], search: { match: "GET /search" }, tools, limits });
  const form = { "content-type": "application/x-www-form-urlencoded", "transfer-encoding": "chunked" };
  const parts = { "content-type": "multipart/form-data; boundary=b" };
  const paths = [
    "/SEARCH",
    "/search/",
    "//search",
    "/./search",
    "/%73earch",
    "/%2573earch",
    "/search;v=1",
    "/search%20",
    "/search%00",
    "/search#x",
    "/x/../search",
    "/page/../x",
  ];
  const tries = [
    ...paths.map((path) => [path, {}]),
    ["/search", { method: "HEAD" }],
    ["/search", { method: "POST", headers: { "x-http-method-override": "get" } }],
    ["/search", { headers: { "x-http-method-override": "PUT" } }],
    ["/search", { method: "PUT", headers: { "x-method-override": "GET" } }],
    ["/search?%5Fmethod=G%45T", { method: "POST" }],
    ["/search", { body: "a=1&_method=GET", headers: form }],
    [
      "/search",
      { body: '--b\r\ncontent-disposition: form-data; name="_method"\r\n\r\nGET\r\n--b--\r\n', headers: parts },
    ],
  ];
  for (const [path, options] of tries) {
    const { status } = await send(running, `/api${path}`, options);
    assert.ok(status === 429 || status === 400, `${status} for ${path} ${JSON.stringify(options)}`);
  }
  assert.equal(api.seen.length, 0);
  assert.equal((await send(running, "/api/search", { method: "PUT" })).status, 200);
  assert.equal((await send(running, "/api/search", { body: "a=1", headers: form })).status, 200);
});

test("no wrapping of a body hides it from a gate", async (t) => {
  const { api, running } = await setUp(t, { hooks: [gate("tool.params.depth == 'deep'")] });
  const deep = '{"depth":"deep"}';
  const json = { "content-type": "application/json" };
  for (const [body, headers, status] of [
    [gzipSync(deep), { ...json, "content-encoding": "GZIP" }, 429],
    [gzipSync(gzipSync(deep)), { ...json, "content-encoding": ["gzip", "gzip"] }, 415],
    [deep, { ...json, "content-encoding": "gzip" }, 400],
    [deep, { "content-type": "image/png", "transfer-encoding": "chunked" }, 429],
    [deep + " ".repeat(100_000), {}, 429],
    ['{"depth":"deep","depth":"flat"}', json, 400],
    ["depth=deep", { "content-type": ["text/plain", "application/x-www-form-urlencoded"] }, 400],
    ["depth=deep", { "content-type": "text/plain", connection: "content-type" }, 400],
  ]) {
    assert.equal((await send(running, "/api/search", { body, headers })).status, status, JSON.stringify(headers));
  }
  assert.equal(api.seen.length, 0);
  const packed = gzipSync('{"depth":"flat"}');
  await send(running, "/api/search", { body: packed, headers: { ...json, "content-encoding": "gzip" } });
  assert.deepEqual(api.seen[0].body, packed);
});

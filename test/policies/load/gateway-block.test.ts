import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { parseAddress } from "../../../policies/load/address.ts";
import { starGlob } from "../../../policies/load/glob.ts";
import { modelEndpoints } from "../../../policies/load/tools.ts";
import { normalisePath } from "../../../policies/paths.ts";
import { failure, load } from "./support.ts";

const upstream = async (body, options) =>
  (await load(`gateway: { upstreams: { web: { ${body} } } }`, options)).upstreams[0];

test("no file at all is a policy with safe defaults", async () => {
  const { settings, upstreams, hooks, limits } = await load({});
  assert.deepEqual([upstreams, hooks, limits], [[], [], []]);
  assert.deepEqual(settings, {
    listen: "127.0.0.1:8080",
    admin: "127.0.0.1:9464",
    store: undefined,
    audit: undefined,
    shadow: false,
    trustNetwork: false,
    allowedHosts: [],
    onStoreFailure: "refuse",
    sessionTtlMs: 86_400_000,
    maxSessions: 2_000_000,
    maxQueue: 10_000,
    drainTimeoutMs: 30_000,
    cache: { ttlMs: 86_400_000, maxBytes: 134_217_728, scope: "session" },
    labels: { tenants: 500, tools: 200 },
  });
});

test("flags beat variables, which beat files, and an empty variable is unset", async () => {
  const text = `gateway: { listen: "a:1", admin: "a:2", store: "{{env.UNSET}}", audit: file.jsonl, shadow: true }`;
  const env = {
    SPENDGATE_LISTEN: "b:1",
    SPENDGATE_ADMIN: "b:2",
    SPENDGATE_STORE: "redis://:hunter2@db",
    SPENDGATE_AUDIT: "",
    SPENDGATE_SHADOW: "0",
    SPENDGATE_TRUST_NETWORK: "true",
  };
  const { settings, secrets } = await load(text, { env, flags: { listen: "[::1]:0" } });
  const { listen, admin, store, audit, shadow, trustNetwork } = settings;
  assert.deepEqual(
    [listen, admin, store, audit, shadow, trustNetwork],
    ["[::1]:0", "b:2", "redis://:hunter2@db", "file.jsonl", false, true],
  );
  assert.deepEqual(parseAddress(listen), { host: "::1", port: 0 });
  assert.deepEqual(secrets, ["hunter2"]);
});

test("a bad flag or variable is named as it was given", async () => {
  assert.match(await failure({}, { flags: { listen: "a:70000" } }), /^--listen: .* HOST:PORT/);
  assert.match(
    await failure({}, { env: { SPENDGATE_TRUST_NETWORK: "ture" } }),
    /^SPENDGATE_TRUST_NETWORK: .* true or false/,
  );
  assert.match(await failure({}, { flags: { upstream: "localhost:9000" } }), /^--upstream: .* http:\/\//);
  assert.match(await failure({}, { flags: { tool: "web.search" } }), /^--tool: .* --upstream, which is not given/);
});

test("--upstream mounts at the root, under a name that is free", async () => {
  const options = { env: { SPENDGATE_TOOL: "web.search" }, flags: { upstream: "http://api.test:9000/v1/" } };
  const { upstreams } = await load(`gateway: { upstreams: { Upstream: { url: "https://a.test" } } }`, options);
  assert.deepEqual(
    upstreams.map(({ name, root, origin, basePath, tool }) => [name, root, origin, basePath, tool]),
    [
      ["Upstream", false, "https://a.test", "", undefined],
      ["upstream2", true, "http://api.test:9000", "/v1/", "web.search"],
    ],
  );
});

test("credentials are named, listed as secrets and cleared of a trailing line break", async () => {
  const policy = await load(
    `gateway:
      service_keys: "{{secret.BACKEND}}"
      tenants: { acme: { keys: ["{{env.OLD ?? env.NEW}}", "{{env.NEW}}"] } }
      upstreams:
        a:
          url: https://a.test
          headers: { Authorization: "Bearer {{ env.KEY }}", anthropic-version: 2023-06-01 }
        b: { url: "https://b.test", query: { api_key: literal } }`,
    { env: { KEY: "key-1\n", BACKEND: "key-2", NEW: "key-3" } },
  );
  const [a, b] = policy.upstreams;
  assert.deepEqual(Object.fromEntries(a.headers), { authorization: "Bearer key-1", "anthropic-version": "2023-06-01" });
  assert.deepEqual([a.credentialName, b.credentialName], ["env.KEY", "query parameter api_key"]);
  assert.deepEqual(policy.tenants.get("acme").keys, ["key-3"]);
  assert.deepEqual(policy.secrets.toSorted(), ["Bearer key-1", "key-1", "key-2", "key-3", "literal"]);
});

test("a variable's value is never in a message", async () => {
  const text = `execution: { hooks: [{ on: tool_start, action: { type: gate }, condition: { type: expression, expr: "{{secret.X}} > 1" } }] }`;
  const message = await failure(text, { env: { X: "hunter22" } });
  assert.match(message, /unknown variable "\{\{secret\.X\}\}"/);
});

test("placeholders stand for unset credentials and addresses, but never for an amount", async () => {
  const options = { unsetVariables: "placeholder" };
  const { origin, headers } = await upstream(`url: "{{env.URL}}", headers: { x-key: "{{env.KEY}}" }`, options);
  assert.deepEqual([origin, headers.size], ["https://unset.invalid", 1]);
  assert.match(
    await failure(`gateway: { limits: [{ per: global, usd: "{{env.CAP}}" }] }`, options),
    /\{\{env\.CAP\}\}/,
  );
});

test("a route matches every spelling of its path, and * crosses slashes", async () => {
  const { tools } = await upstream(
    `url: "https://a.test", tools: { a: { match: "get /V1/Find/" }, b: { match: "/m/*:run" } }`,
  );
  const matching = (path) => tools.filter(({ route }) => route.matches(normalisePath(path))).map(({ name }) => name);
  assert.deepEqual(
    tools.map(({ route }) => route.method),
    ["GET", undefined],
  );
  assert.deepEqual(["//v1/%66ind", "/m/a/b%0Ac:run", "/v1/finder"].map(matching), [["a"], ["b"], []]);
});

test("a star glob agrees with the regular expression that it stands for", () => {
  const over = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
  const agrees = (glob, text) => starGlob(glob)(text) === new RegExp(`^${glob.replaceAll("*", ".*")}$`).test(text);
  fc.assert(fc.property(over("a", "b", "*"), over("a", "b"), agrees), { seed: 1, numRuns: 5000 });
});

test("a protocol's tools may be listed with or without the upstream's name", async () => {
  const keys = async (protocol, tools) =>
    (await upstream(`url: "https://a.test", protocol: ${protocol}, tools: { ${tools} }`)).tools.map(({ key }) => key);
  assert.deepEqual(await keys("mcp", "search: {}, web.fetch: {}"), ["web_search", "web_fetch"]);
  assert.deepEqual(await keys("mcp", "web_search: {}"), ["web_search", "web_web_search"]);
  assert.deepEqual(await keys("openai", "images: {}, web_audio: {}"), ["web_images", "web_audio"]);
  assert.deepEqual(await keys("http", "search: {}"), ["search"]);
});

test("the loader knows every name that the model protocols give a call", () => {
  const source = readFileSync(new URL("../../../gateway/protocols/llm/endpoints.ts", import.meta.url), "utf8");
  assert.deepEqual(new Set(source.match(/(?<=\bname: ")\w+/g)), new Set(modelEndpoints));
});

test("prices keep their order and match a model in any case", async () => {
  const { prices, defaultPrice, provider } = await upstream(`url: "https://a.test", protocol: openai, provider: groq,
    prices: { org/Big-*: { input: 3, output: 15, cache_read: 0.3 }, "*": { input: 0, output: 0 }, 1: { input: 9, output: 9 } },
    default_price: { input: 1, output: 2 }`);
  const price = (model) => prices.find(({ matches }) => matches(model)).price;
  assert.deepEqual(price("org/big-2"), { input: 3, output: 15, cacheRead: 0.3, cacheWrite: undefined });
  assert.deepEqual([price("1").input, defaultPrice.output, provider], [0, 2, "groq"]);
});

test("limits come before quotas, which wait by default, and overrides are in the limit's unit", async () => {
  const { limits } = await load(`gateway:
    upstreams: { api: { url: "https://a.test", quota: [{ calls: 20, window: 1s }, { concurrent: 2, max_wait: 0 }] } }
    tenants: { acme: { limits: { bill: 2.5 } } }
    limits: [{ id: bill, per: tenant, usd: 1 }, { per: session, calls: 0, tool: "a.b | c.*", upstream: api }]`);
  assert.deepEqual(
    limits.map(({ id, quota, per, unit, max, maxWaitMs, upstream }) => [
      id,
      quota,
      per,
      unit,
      max,
      maxWaitMs,
      upstream,
    ]),
    [
      ["bill", false, "tenant", "usd", 1e9, 0, undefined],
      ["limit_2", false, "session", "calls", 0, 0, "api"],
      ["api.quota", true, "global", "calls", 20, 10_000, "api"],
      ["api.quota_2", true, "global", "concurrent", 2, 0, "api"],
    ],
  );
  assert.deepEqual(
    limits.map(({ overrides }) => [...overrides]),
    [[["acme", 2.5e9]], [], [], []],
  );
  assert.deepEqual(limits[1].tools.globs, ["a_b", "c_*"]);
});

for (const [window, timezone, now, end] of [
  ["month", "Asia/Tokyo", "2026-12-31T14:59:59.999Z", "2026-12-31T15:00Z"],
  ["month", "asia/tokyo", "2026-12-31T15:00Z", "2027-01-31T15:00Z"],
  ["month", "UTC", "2028-02-29T12:00Z", "2028-03-01T00:00Z"],
  ["week", "UTC", "2027-01-03T23:00Z", "2027-01-04T00:00Z"],
  ["day", "America/New_York", "2026-03-08T05:00Z", "2026-03-09T04:00Z"],
  // Midnight is skipped there on the next day.
  ["day", "America/Santiago", "2026-09-05T12:00Z", "2026-09-06T04:00Z"],
]) {
  test(`the ${window} that holds ${now} in ${timezone} ends at ${end}`, async () => {
    const { limits } = await load(
      `gateway: { limits: [{ per: global, calls: 1, window: ${window}, timezone: ${timezone} }] }`,
    );
    const { endMs } = limits[0].window;
    // Asked about a later period first, as it is when a clock is set back.
    assert.ok(endMs(Date.parse(end)) > Date.parse(end));
    assert.equal(endMs(Date.parse(now)), Date.parse(end));
  });
}

test("files merge: mappings join, lists add up, and an equal value may be repeated", async () => {
  const policy = await load({
    "a.yaml": `{ app: { name: a }, gateway: { shadow: true, service_keys: k1, limits: [{ id: a, per: global, calls: 1 }],
      upstreams: { api: { url: "https://a.test", quota: { concurrent: 1 } } } } }`,
    "b.yaml": `{ app: { name: b }, gateway: { shadow: true, service_keys: [k2], limits: [{ id: b, per: global, calls: 1 }],
      upstreams: { api: { cost_usd: 1, quota: { calls: 1, window: 1s } } } } }`,
  });
  assert.deepEqual(policy.serviceKeys, ["k1", "k2"]);
  assert.deepEqual(
    policy.limits.map(({ id, at }) => `${id} ${at.file}`),
    ["a a.yaml", "b b.yaml", "api.quota a.yaml", "api.quota_2 b.yaml"],
  );
  assert.deepEqual([policy.upstreams[0].origin, policy.upstreams[0].nanodollars], ["https://a.test", 1e9]);
});

test("two files that disagree are both named", async () => {
  assert.equal(
    await failure({ "a.yaml": "gateway:\n  cache: { ttl: 1h }", "b.yaml": "\ngateway:\n  cache: { ttl: 2h }" }),
    "b.yaml:3:17: gateway.cache.ttl has another value at a.yaml:2:17. Keep one of the two.",
  );
});

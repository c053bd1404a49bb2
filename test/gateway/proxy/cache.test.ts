import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { gateway } from "../../support/gateway.ts";
import { until } from "../../support/until.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { capAt, gate, policy, post, send, setUp, used, warnAtFirst } from "./support.ts";

/** Lets a test choose which calls are capped. */
const capOnRequest = { ...capAt(0), condition: { type: "expression", expr: "session.user_id == 'capped'" } };
const CAPPED = { "x-user-id": "capped" };

for (const scope of ["session", "tenant"]) {
  test(`with ${scope} scope, no reply or query crosses to another caller`, async (t) => {
    const tools = { "web.news": { match: "/news" } };
    const { running } = await setUp(t, { hooks: [capOnRequest], cache: { scope }, tools });
    const owner = { "x-tenant-id": "t", "x-session-id": "s", authorization: "Bearer one" };
    const ask = (headers, path = "/search", body = {}) =>
      post(running, `/api${path}`, { query: "private", api_key: "one", ...body }, { ...owner, ...headers });
    await ask();
    assert.equal((await ask(CAPPED)).json.spendgate.cached, true);
    const strangers = [
      ask({ ...CAPPED, "x-tenant-id": "u" }),
      ask({ ...CAPPED, authorization: "Bearer two" }),
      ask({ ...CAPPED, cookie: "a=1" }),
      ask(CAPPED, "/search?token=two"),
      ask(CAPPED, "/search", { api_key: "two" }),
      ask(CAPPED, "/news"),
    ];
    for (const { status, json } of await Promise.all(strangers))
      assert.deepEqual([status, json.spendgate.available], [429, []]);
    assert.equal((await ask({ ...CAPPED, "x-session-id": "other" })).status, scope === "tenant" ? 200 : 429);
  });
}

test("two calls share an entry only if they ask the same", async (t) => {
  const hook = structuredClone(capOnRequest);
  hook.action.result.fallback_params.key = "{{tool.params.a}}:{{tool.params.b}}";
  const single = await setUp(t, { hooks: [capOnRequest] });
  const double = await setUp(t, { hooks: [hook] });
  const value = fc.constantFrom(
    undefined,
    null,
    "",
    "a",
    "A",
    "a ",
    "a:",
    ":a",
    ":",
    1,
    "1",
    true,
    "true",
    ["a"],
    '["a"]',
    { a: 1 },
    "\ud800",
    "\ud801",
    "\ufffd",
    `${"x".repeat(300)}1`,
    `${"x".repeat(300)}2`,
  );
  let session = 0;
  const property = fc.asyncProperty(
    fc.array(fc.tuple(value, value), { minLength: 8, maxLength: 8 }),
    fc.constantFrom("one", "two", "get"),
    async (pairs, form) => {
      const { running } = form === "two" ? double : single;
      const path = `/s/${session++}/api/search`;
      const texts = pairs.map(([a, b]) => {
        if (form === "get")
          return new URLSearchParams(a === undefined ? { other: String(b) } : { query: String(a) }).toString();
        return JSON.stringify(form === "two" ? { a, b } : a === undefined ? { other: b } : { query: a });
      });
      const ask = (text, headers) =>
        form === "get" ? send(running, `${path}?${text}`, { headers }) : post(running, path, JSON.parse(text), headers);
      const numbers = new Map();
      for (const text of texts.slice(0, 5)) numbers.set(text, (await ask(text)).json.n);
      for (const text of texts) assert.equal((await ask(text, CAPPED)).json.n, numbers.get(text), text);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 30 });
  await post(single.running, "/api/search", { query: "\ud800" });
  assert.equal((await post(single.running, "/api/search", { query: "\ud801" }, CAPPED)).status, 429);
});

test("a hit is marked, and replays no cookie; a miss lists what is left; errors are not kept", async (t) => {
  let nowMs = Date.now();
  const respond = ({ url }, res) =>
    sendJson(res, {}, url.includes("bad") ? 500 : 201, { "set-cookie": "a=1", "x-own": "1", vary: "origin" });
  const { running } = await setUp(t, { hooks: [capAt(13)] }, respond, { clock: () => nowMs });
  const ask = (query) => send(running, `/s/a/api/search?query=${query}`);
  for (let i = 0; i < 12; i++) assert.deepEqual((await ask(`q${i}`)).headers["set-cookie"], ["a=1"]);
  await ask("bad");
  nowMs += 5000;
  const { status, headers, json } = await ask("q3");
  assert.deepEqual(json.spendgate, {
    status: "rate_limited",
    message: "No more.",
    hook: "cap",
    cached: true,
    age_s: 5,
  });
  assert.deepEqual([status, headers["set-cookie"], headers["x-own"], headers.age], [201, undefined, "1", "5"]);
  assert.deepEqual(
    Object.keys(headers).filter((name) => name.startsWith("x-spendgate")),
    ["x-spendgate-status", "x-spendgate-message"],
  );
  const miss = await ask("bad");
  assert.deepEqual(
    [miss.status, miss.headers["x-should-retry"], miss.json.spendgate.available.length],
    [429, "false", 10],
  );
  for (const query of miss.json.spendgate.available) assert.equal((await ask(query)).status, 201);
});

test("a notice goes where the tool says", async (t) => {
  const ask = async (notice) => {
    const { running } = await setUp(t, { hooks: [warnAtFirst], search: { notice } }, (_, res) =>
      sendJson(res, { answer: "42" }),
    );
    return send(running, "/api/search");
  };
  assert.deepEqual((await ask("body")).json.spendgate, { messages: [{ role: "system", content: "Slow down, café." }] });
  assert.match((await ask({ field: "answer" })).json.answer, /Slow down.*42$/s);
  const { text, headers } = await ask("header");
  assert.deepEqual([text, decodeURIComponent(headers["x-spendgate-message"])], ['{"answer":"42"}', "Slow down, café."]);
});

test("a message waits for the session's next reply that can carry it, and comes once", async (t) => {
  const { running } = await setUp(t, { hooks: [warnAtFirst] }, ({ url }, res) =>
    sendJson(res, url.includes("list") ? [1] : {}),
  );
  const texts = [];
  for (const path of ["a/api/search?list", "b/api/other", "a/api/search?list", "a/api/search", "a/api/search"]) {
    texts.push((await send(running, `/s/${path}`)).text);
  }
  assert.deepEqual(texts, [
    "[1]",
    "{}",
    "[1]",
    '{"spendgate":{"messages":[{"role":"system","content":"Slow down, café."}]}}',
    "{}",
  ]);
});

test("fresh_for merges identical calls in flight and answers repeats for free, until it runs out", async (t) => {
  let nowMs = Date.now();
  let open = false;
  const respond = async ({ n }, res) => {
    await until(() => open);
    sendJson(res, { n }, 200, { "set-cookie": "a=1" });
  };
  const { running } = await setUp(t, { search: { cache: { fresh_for: "60s" } } }, respond, { clock: () => nowMs });
  const ask = (query) => post(running, "/s/a/api/search", { query }, { "transfer-encoding": "chunked" });
  const asking = Promise.all(Array.from({ length: 20 }, () => ask("a")));
  await until(() => running.runtime.state().inFlight === 20);
  open = true;
  const replies = await asking;
  assert.deepEqual(new Set(replies.map(({ text }) => text)), new Set(['{"n":1}']));
  assert.equal(replies.filter(({ headers }) => headers["set-cookie"]).length, 1);
  assert.equal((await ask("b")).json.n, 2);
  nowMs += 60_000;
  assert.equal((await ask("a")).json.n, 3);
  assert.equal(await used(running, { "x-session-id": "a" }), 3);
});

test("calls merged behind one that fails each go themselves", async (t) => {
  const { running } = await setUp(t, { search: { cache: { fresh_for: "60s" } } }, async ({ n }, res) => {
    if (n === 1) await until(() => running.runtime.state().inFlight === 3);
    sendJson(res, {}, n === 1 ? 500 : 200);
  });
  const replies = await Promise.all([1, 2, 3].map(() => send(running, "/api/search")));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 200, 500]);
});

test("a repeat must agree on the headers that the reply varies by", async (t) => {
  const { running } = await setUp(t, { search: { cache: { fresh_for: "60s" } } }, ({ n }, res) =>
    sendJson(res, { n }, 200, { vary: "Accept-Encoding, Accept-Language" }),
  );
  const ask = async (language, coding) =>
    (await send(running, "/api/search", { headers: { "accept-language": language, "accept-encoding": coding } })).json
      .n;
  assert.deepEqual([await ask("en", "gzip"), await ask("en", "br"), await ask("fr", "br")], [1, 1, 2]);
});

test("cache.set and cache.get are the session's own, and reach no upstream", async (t) => {
  const { api, running } = await setUp(t, { modules: { cache: {} }, hooks: [capAt(1)] });
  const use = async (session, tool, params) =>
    (await post(running, `/s/${session}/api/x`, params, { "x-tool-name": tool })).json;
  assert.deepEqual(await use("a", "cache.set", { key: "search:b", value: { own: 1 } }), { stored: true });
  assert.deepEqual(await use("a", "cache.get", { key: "search:b" }), { found: true, value: { own: 1 } });
  assert.deepEqual(await use("b", "cache.get", { key: "search:b" }), { found: false, value: null });
  assert.match((await use("a", "cache.set", { key: "k", value: 1, ttl: "soon" })).message, /ttl/);
  await send(running, "/s/a/api/search?query=a");
  assert.equal((await use("a", "cache.get", { key: "search:a" })).value.n, 1);
  assert.equal((await send(running, "/s/a/api/search?query=b")).json.own, 1);
  assert.equal(api.seen.length, 1);
});

test("a fallback tool on another upstream gets its own credentials only, under its own cap", async (t) => {
  const [api, cheap] = [await upstream(t), await upstream(t)];
  const config = policy(api.url, {
    hooks: [gate("session.calls >= 0", { fallback_tool: "cheap.search" })],
    api: { headers: { "x-api-key": "secret-injected" } },
    limits: [{ per: "session", tool: "cheap.search", calls: 1 }],
  });
  const tools = { "cheap.search": { match: "GET /find", params: { query: "q" } } };
  config.gateway.upstreams.cheap = { url: cheap.url, headers: { "x-cheap-key": "own" }, tools };
  const running = await gateway(t, { config });
  const ask = () =>
    post(
      running,
      "/s/a/api/search?token=secret-1",
      { query: "cats", api_key: "secret-2" },
      { authorization: "secret-3", "x-odd": "secret-4" },
    );
  const { json } = await ask();
  assert.deepEqual(
    [json.url, json.spendgate.fallback_tool, cheap.seen[0].headers["x-cheap-key"]],
    ["/find?q=cats", "cheap.search", "own"],
  );
  assert.doesNotMatch(JSON.stringify(cheap.seen), /secret/);
  assert.deepEqual([(await ask()).status, cheap.seen.length, api.seen.length], [429, 1, 0]);
});

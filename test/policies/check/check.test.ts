import assert from "node:assert/strict";
import { test } from "node:test";
import { describePolicy } from "../../../policies/check/check.ts";
import { findHoles, findMisnamed } from "../../../policies/check/holes.ts";
import { load } from "../load/support.ts";

test("each rule gets one sentence, and no credential is shown", async () => {
  const policy = await load(
    `
gateway:
  upstreams:
    web:
      url: https://web.test/{{env.KEY}}
      headers: { x-key: "{{env.KEY}}" }
      tool: web.other
      cost_usd: 0
      tools:
        web.search: { match: GET /search, cost_usd: 0.005, cache: { fresh_for: 1m } }
      quota: { calls: 20, window: 1s }
  tenants:
    acme: { keys: acme-key, limits: { monthly: 2000 } }
  limits:
    - { id: monthly, per: tenant, usd: 500, window: month, timezone: Asia/Tokyo, warn_at: 0.8 }
    - { id: slots, per: session, concurrent: 1, tool: web.search, max_wait: 30s }
execution:
  hooks:
    - id: cap
      on: tool_start
      condition:
        type: all_of
        conditions:
          - { type: tool_name, match: web.search }
          - { type: any_of, conditions: [{ type: tool_calls, threshold: 9 }, { type: expression, expr: session.repeats > 2 }] }
      action: { type: gate, result: { status: rate_limited, fallback: cache } }
    - { id: hello, on: session_start, max_fires: 1, action: { type: inject_message, content: "Hi {{env.KEY}}" } }
    - { id: lint, on: tool_end, action: { type: lsp_diagnose } }
`,
    { env: { KEY: "hunter2" } },
  );
  assert.equal(
    describePolicy(policy),
    `Upstreams
  /web/ goes to https://web.test, with env.KEY, where a call is web.other unless a route names it, at $0.00 a call.
    web.search is GET /search, costs $0.005 a call, falls back on its cached replies and is free when repeated within 1m.

Hooks
  cap: Before a call, if the tool is web.search and (it is the session's call number 9 or later or session.repeats > 2), answer from the cache or, failing that, refuse it as rate_limited.
  hello: At a session's first call, tell the agent "Hi [secret]", at most 1 time for a tenant.

Limits
  monthly: Each tenant may spend $500.00 per calendar month (Asia/Tokyo); acme gets $2,000.00; the agent is warned at 80%.
  slots: Each session may have 1 call to web.search in flight; a call waits up to 30s for room.
  web.quota: All callers together may make 20 calls through web in any 1s; a call waits up to 10s for its tenant's turn.

Skipped
  lint (app.yaml:28:7): its action, lsp_diagnose, is the agent runtime's.
`,
  );
});

/** A policy with no hole, and the parts that each case changes. */
const sound = {
  upstream: { url: "https://web.test", tool: "web.search", cost_usd: 1 },
  limits: [
    { id: "a", per: "session", calls: 5, tool: "web.search" },
    { id: "b", per: "tenant", usd: 5, window: "day" },
  ],
  gateway: { service_keys: "key" },
  app: {},
};
const [perSession, perTenant] = sound.limits;
const gate = (more) => ({ id: "g", on: "tool_start", action: { type: "gate" }, ...more });

async function holes(changes) {
  const { upstream, limits, gateway, app } = { ...sound, ...changes };
  return findHoles(
    await load(JSON.stringify({ ...app, gateway: { upstreams: { web: upstream }, limits, ...gateway } })),
  );
}

test("a sound policy has no holes", async () => {
  assert.deepEqual(await holes({}), []);
});

test("names that callers choose are no hole when a dollar limit charges for each", async () => {
  assert.deepEqual(await holes({ upstream: { ...sound.upstream, tool: undefined } }), []);
});

test("a gate's tool is misnamed only if no route, protocol or header can give a call its name", async () => {
  const runtime = { hooks: [gate({ condition: { type: "tool_name", match: "db.query" } })] };
  const misnamed = async (upstreams) => findMisnamed(await load(JSON.stringify({ runtime, gateway: { upstreams } })));
  const { url } = sound.upstream;
  for (const upstreams of [
    { web: { url } },
    { db: { url, protocol: "mcp" } },
    { web: { url, tool: "DB_Query" } },
    { web: { url, tool: "web.search", tools: { "db.query": { match: "/query" } } } },
  ]) {
    assert.deepEqual(await misnamed(upstreams), []);
  }
  for (const upstreams of [
    { web: { url, protocol: "mcp" } },
    { web: { url, tool: "web.search", tools: { "db.query": { cost_usd: 1 } } } },
  ]) {
    assert.deepEqual(await misnamed(upstreams), [
      "g names db.query, but no call through its upstreams can have that name.",
    ]);
  }
});

for (const [name, changes, hole] of [
  ["no cap at all", { limits: [] }, /^Nothing is capped/],
  ["no upstream", { gateway: { ...sound.gateway, upstreams: {} } }, /^There is no upstream/],
  ["a session limit alone", { limits: [perSession] }, /^a starts afresh .* per: tenant/],
  ["a tenant cap on other tools", { limits: [perSession, { ...perTenant, tool: "db.*" }] }, /^a starts afresh/],
  [
    "a session gate alone",
    { limits: [], app: { runtime: { hooks: [gate({ condition: { type: "tool_calls", threshold: 5 } })] } } },
    /^g starts afresh/,
  ],
  ["a cooldown on a gate", { app: { runtime: { hooks: [gate({ cooldown: 5 })] } } }, /^g has a cooldown/],
  ["max_fires on a gate", { app: { runtime: { hooks: [gate({ max_fires: 5 })] } } }, /^g has max_fires/],
  [
    "an agent's gate",
    { app: { agents: [{ id: "x", hooks: [gate()] }, { id: "y" }] } },
    /^g applies only .* x-agent-id: x/,
  ],
  ["tenants that callers choose", { gateway: {} }, /^Callers choose their own tenant/],
  [
    "names that callers choose",
    { upstream: { ...sound.upstream, tool: undefined, cost_usd: 0 } },
    /^On web, .* x-tool-name/,
  ],
  [
    "a tool that nothing names",
    { app: { runtime: { hooks: [gate({ condition: { type: "tool_name", match: "db.query" } })] } } },
    /^g names db.query, but no call/,
  ],
  [
    "a count that no call adds to",
    {
      app: {
        runtime: {
          hooks: [gate({ condition: { type: "expression", expr: "session.tool_calls.db_query.count > 5" } })],
        },
      },
    },
    /^g names db_query, but no call/,
  ],
  [
    "a route that repeats its upstream's name",
    {
      upstream: {
        ...sound.upstream,
        tools: { "web.news": { match: "GET /Web/v1/news" }, "web.home": { match: "/web" } },
      },
    },
    /^web\.news matches only calls to \/web\/Web\/v1\/news, .* match \/v1\/news\.$/,
  ],
  [
    "an unpriced tool",
    { upstream: { ...sound.upstream, cost_usd: undefined } },
    /^b counts dollars.*: web.search\. Set cost_usd/,
  ],
  [
    "tokens that nothing counts",
    { app: { runtime: { max_tokens_per_run: 5 } } },
    /^max_tokens_per_run counts tokens, but no upstream/,
  ],
  ["a budget that never resets", { limits: [{ ...perTenant, window: undefined }] }, /^b has no window/],
  ["a shadow limit", { limits: [{ ...perSession, shadow: true }, perTenant] }, /^a is in shadow/],
  ["a shadow gateway", { gateway: { ...sound.gateway, shadow: true } }, /^The whole gateway is in shadow/],
  ["a store in memory", { gateway: { ...sound.gateway, store: "memory" } }, /restart forgets/],
  ["failing open", { gateway: { ...sound.gateway, on_store_failure: "allow" } }, /pass uncounted/],
  [
    "credentials open to the network",
    {
      upstream: { ...sound.upstream, query: { key: "k" } },
      limits: [{ ...perTenant, per: "global" }],
      gateway: { trust_network: true },
    },
    /^Anyone who can reach/,
  ],
]) {
  test(`check finds ${name}, and nothing else`, async () => {
    const found = await holes(changes);
    assert.equal(found.length, 1, found.join("\n"));
    assert.match(found[0], hole);
  });
}

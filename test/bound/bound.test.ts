import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, stringify } from "yaml";
import { boundOf } from "../../policies/bound/bound.ts";
import { boundAsJson } from "../../policies/bound/report.ts";
import { loadPolicy } from "../../policies/load/load.ts";

const url = "http://127.0.0.1:9";
const search = { url, tool: "web.search", cost_usd: 0.005 };
const cheapAndDear = {
  a: { url, tool: "web.search", cost_usd: 0.01 },
  b: { url, tool: "img.draw", cost_usd: 0.3 },
};
const model = { url, protocol: "anthropic" };

async function bound({ hooks = [], top = {}, sessions = 1, ...gateway }) {
  const text = stringify({ execution: { hooks }, ...top, gateway: { upstreams: { web: search }, ...gateway } });
  const policy = await loadPolicy([{ file: "app.yaml", text }], { env: {} });
  return boundAsJson(boundOf(policy, sessions), policy);
}

function gate(condition, rest = {}) {
  return {
    id: "cap",
    on: "tool_start",
    condition: typeof condition === "string" ? { type: "expression", expr: condition } : condition,
    action: { type: "gate", reason: "no" },
    ...rest,
  };
}

const TEN = "session.tool_calls.web_search.count >= 10";
const named = (match) => ({ type: "tool_name", match });
const searchCap = gate({ type: "all_of", conditions: [named("web.search"), { type: "expression", expr: TEN }] });
const session = (limit) => ({ per: "session", ...limit });
const routed = (match, rest) => ({ web: { url, tools: { "web.search": { match, cost_usd: 0.005 } }, ...rest } });

function figures(name, config, expected) {
  test(name, async () => {
    const result = await bound(config);
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, result[key]])), expected);
  });
}

for (const [expr, calls] of [
  [TEN, 10],
  ["session.tool_calls.web_search.count > 10", 11],
  ["session.tool_calls.web_search.count == 10", 10],
  ["not (session.calls < 4)", 4],
  ["tool_calls >= 4", 3],
  [`tool.name == 'web_search' && ${TEN}`, 10],
  [`${TEN} or tool.params.deep`, 10],
  [`${TEN} and session.calls >= 12`, 12],
  ["session.cost_usd >= 0.012", 3],
  ["session.cost_cents > 1", 3],
  [`${TEN} and tool.params.deep`, null],
  [`${TEN} and tenant.id != 'vip'`, null],
  [`${TEN} and cache.get('mode') == 'strict'`, null],
  ["session.repeats >= 3", null],
  ["session.consecutive_failures.web_search >= 3", null],
  ["session.cost_usd == 0.012", null],
  ["session.tokens >= 100", null],
]) {
  figures(
    `a gate on ${expr} allows ${calls ?? "any number of"} calls`,
    { hooks: [gate(expr)] },
    { session_calls: calls, session_usd: calls && (calls * 5) / 1000 },
  );
}

figures(
  "tool_calls counts the pending call",
  { hooks: [gate({ type: "tool_calls", threshold: 5 })] },
  { session_calls: 4 },
);

for (const [rest, reason] of [
  [{ shadow: true }, /shadow/],
  [{ cooldown: 5 }, /cooldown/],
  [{ max_fires: 5 }, /max_fires/],
  [{ on: "session_start" }, /start of a session/],
]) {
  test(`a gate with ${JSON.stringify(rest)} bounds nothing, and it says why`, async () => {
    const result = await bound({ hooks: [gate(TEN, rest)] });
    assert.equal(result.session_usd, null);
    assert.match(result.not_counted[0].reason, reason);
  });
}

figures(
  "one agent's gate bounds nothing",
  { top: { agents: [{ id: "a", hooks: [gate(TEN)] }, { id: "b" }] } },
  { session_usd: null },
);
figures(
  "a gateway in shadow bounds nothing",
  { shadow: true, hooks: [gate(TEN)], limits: [session({ usd: 1 })] },
  { session_usd: null },
);

for (const [limit, reason] of [
  [session({ usd: 1, shadow: true }), /shadow/],
  [session({ calls: 5, window: "1m" }), /outlast/],
  [session({ concurrent: 1 }), /in flight/],
  [{ per: "run", usd: 1 }, /run ids/],
]) {
  test(`the limit ${JSON.stringify(limit)} bounds nothing, and it says why`, async () => {
    const result = await bound({ limits: [limit] });
    assert.equal(result.session_usd, null);
    assert.match(result.not_counted[0].reason, reason);
  });
}

figures(
  "a route that takes every call closes an upstream",
  { hooks: [searchCap], upstreams: routed("/*") },
  { session_usd: 0.05 },
);
figures("other methods pass a route by", { hooks: [searchCap], upstreams: routed("GET /*") }, { session_usd: null });
figures(
  "unrouted calls that are free add calls and no dollars",
  { hooks: [searchCap], upstreams: routed("/search", { cost_usd: 0 }) },
  { session_usd: 0.05, session_calls: null },
);
figures(
  "a cap on calls leaves unpriced ones unbounded",
  { upstreams: routed("/search"), limits: [session({ calls: 5 })] },
  { session_usd: null, session_calls: 5 },
);
figures(
  "a dollar limit refuses unpriced calls",
  { upstreams: routed("/search"), limits: [session({ usd: 1 })] },
  {
    session_usd: 1,
    session_calls: 200,
    refused: [{ upstream: "web", tool: "*", price_usd: null, rule: "limit_1", reason: "it has no price" }],
  },
);
figures(
  "a gate on every other name closes an upstream",
  {
    hooks: [searchCap, gate({ type: "not", condition: named("web.search") }, { id: "only" })],
    upstreams: routed("/search"),
  },
  { session_usd: 0.05 },
);

const mcp = { web: { url, protocol: "mcp", cost_usd: 0.01 } };
figures("an MCP server may have other tools", { hooks: [searchCap], upstreams: mcp }, { session_usd: null });
figures(
  "a wildcard covers all of an MCP server",
  { upstreams: mcp, limits: [session({ tool: "web.*", calls: 7 })] },
  { session_usd: 0.07 },
);

test("a fallback tool spends under its own caps", async () => {
  const action = { type: "gate", result: { status: "rate_limited", fallback_tool: "alt.search" } };
  const alt = { url, tool: "alt.search", tools: { "alt.search": { match: "GET /s", cost_usd: 0.001 } } };
  const config = { hooks: [{ ...searchCap, action }], upstreams: { web: search, alt } };
  assert.equal((await bound(config)).session_usd, null);
  assert.equal((await bound({ ...config, limits: [session({ tool: "alt.search", calls: 20 })] })).session_usd, 0.07);
});

figures(
  "a shared count of calls goes to the dearest tool first",
  { upstreams: cheapAndDear, limits: [session({ calls: 10 }), session({ tool: "img.draw", calls: 3 })] },
  { session_usd: 0.97, session_calls: 10 },
);
figures(
  "a dollar limit buys whole calls",
  { upstreams: { b: cheapAndDear.b }, limits: [session({ usd: 1 })] },
  { session_usd: 0.9, session_calls: 3 },
);
figures(
  "a gate on spend lets the dearest call cross it",
  { upstreams: cheapAndDear, hooks: [gate("session.cost_usd >= 1")] },
  { session_usd: 1.29 },
);
figures(
  "a dollar limit bounds model calls",
  { upstreams: { model }, limits: [session({ usd: 2 })] },
  { session_usd: 2, session_calls: null },
);
figures(
  "a model call of any size can cross a gate, or a count of calls or tokens",
  {
    upstreams: { model },
    hooks: [gate("session.cost_usd >= 1")],
    limits: [session({ calls: 3 }), session({ tokens: 9 })],
  },
  { session_usd: null, session_calls: 3 },
);
figures(
  "with no upstream, any price is possible",
  { upstreams: {}, limits: [session({ usd: 2 })] },
  { session_usd: 2 },
);

figures(
  "many sessions are held by a limit that they share",
  { sessions: 1000, limits: [session({ usd: 1 }), { per: "global", usd: 300 }] },
  { session_usd: 1, total_usd: 300, tenant_month_usd: 300, gateway_month_usd: 300 },
);
figures(
  "each session may name a tenant of its own",
  { sessions: 1000, limits: [{ per: "tenant", usd: 3 }] },
  { session_usd: 3, total_usd: 3000, gateway_month_usd: null },
);

const monthly = { id: "monthly", per: "tenant", usd: 500, window: "month", timezone: "Asia/Tokyo" };
const tenants = { acme: { keys: ["key-of-acme"], limits: { monthly: 2000 } }, beta: { keys: ["key-of-beta"] } };
figures(
  "overrides count, and keys fix the number of tenants",
  { tenants, limits: [monthly] },
  {
    session_usd: null,
    tenant_month_usd: 2000,
    gateway_month_usd: 2500,
    timezone: "Asia/Tokyo",
    tenants: [
      { tenant: "acme", month_usd: 2000, month_calls: 400_000 },
      { tenant: null, month_usd: 500, month_calls: 100_000 },
    ],
  },
);
figures(
  "a service key can name any tenant",
  { tenants, service_keys: ["service-key"], limits: [monthly] },
  { gateway_month_usd: null },
);

for (const [window, calls] of [
  ["day", 310],
  ["week", 60],
  ["24h", 310],
  ["30d", 20],
  ["1m", 446_400],
]) {
  figures(
    `ten calls a ${window} are ${calls} a month`,
    { limits: [{ per: "tenant", calls: 10, window }] },
    { tenant_month_calls: calls },
  );
}
figures(
  "a month overlaps more days of another time zone",
  { limits: [monthly, { per: "tenant", calls: 10, window: "day" }] },
  { tenant_month_calls: 330 },
);
figures(
  "a quota bounds all tenants",
  { upstreams: { web: { ...search, quota: { calls: 100, window: "1h" } } } },
  { gateway_month_usd: 372 },
);

const eachAction = { tools: { capabilities: { rate_limits: { "*": 1 } } } };
figures(
  "rate_limits count each tool apart",
  { top: eachAction, upstreams: cheapAndDear },
  { tenant_month_calls: 2 * 44_640 },
);
figures(
  "so they bound nothing where callers name tools",
  { top: eachAction, upstreams: mcp },
  { tenant_month_calls: null },
);

test("the limit that it names does close each gap", async () => {
  const upstreams = { ...routed("/search"), model, tools: mcp.web };
  const { unbounded } = await bound({ upstreams, sessions: 2 });
  assert.equal(unbounded.length, 4);
  for (const { figure, close_with } of unbounded) {
    const result = await bound({ upstreams, sessions: 2, limits: [parse(close_with.replace("<dollars>", "7"))] });
    assert.equal(result[figure], figure === "total_usd" ? 14 : 7);
  }
});

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { stringify } from "yaml";
import { gateway } from "../support/gateway.ts";
import { needsPrograms } from "../support/needs.ts";
import { api, chat, fleet, policyFor, provider, scrape, search, searches, send, stores } from "../support/observe.ts";
import { needsRedis, redis } from "../support/redis.ts";
import { until } from "../support/until.ts";
import { sendJson, upstream } from "../support/upstream.ts";

async function busyGateway(t) {
  const limits = [{ id: "monthly", per: "tenant", usd: 1, window: "month" }];
  const config = policyFor(await provider(t), {
    limits,
    web: { quota: { calls: 1000, window: "1s" } },
    tenants: { acme: {} },
  });
  const g = await gateway(t, { config });
  await searches(12, g, "acme", 'lo"op\\');
  await search(g, "acme", 'lo"op\\', "never-asked");
  await search(g, "zeta", "calm");
  await chat(g, "zeta", "calm");
  await send(`${g.url}/nowhere`);
  return g;
}

test("counts calls, money, tokens, fires and what was avoided", async (t) => {
  const { sum } = await scrape(await busyGateway(t));
  const acme = { tenant: "acme", tool: "web.search" };
  const outcomes = ["forwarded", "cached", "fallback", "refused", "failed"];
  assert.deepEqual(
    outcomes.map((outcome) => sum("calls_total", { ...acme, outcome })),
    [10, 0, 2, 1, 0],
  );
  assert.equal(sum("spend_usd_total", acme), 0.05);
  assert.equal(sum("spend_avoided_usd_total", acme), 0.015);
  assert.equal(sum("tokens_total", { tenant: "zeta", model: "small", kind: "input" }), 100);
  assert.equal(sum("tokens_total"), 120);
  assert.equal(sum("model_spend_usd_total", { model: "small" }), 0.00014);
  assert.equal(sum("rule_fires_total", { rule: "search_cap", effect: "refuse", shadow: "false" }), 3);
  assert.equal(sum("rule_fires_total", { rule: "halfway", effect: "warn" }), 1);
  assert.equal(sum("budget_used_ratio", { limit: "monthly", tenant: "acme", kind: "budget" }), 0.05);
  assert.equal(sum("upstream_duration_seconds_count", { tool: "web.search" }), 11);
  assert.equal(sum("rejected_requests_total", { code: "no_upstream" }), 1);
});

test("shows where spend concentrates", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t)) });
  await searches(10, g, "acme", 'lo"op\\');
  for (const session of ["a", "b", "c"]) await search(g, "zeta", session);
  const { sum, series } = await scrape(g);
  assert.equal(sum("sessions_active"), 4);
  assert.ok(Math.abs(sum("spend_top_share", { unit: "usd", top: "1%" }) - 10 / 13) < 0.007);
  assert.ok(Math.abs(sum("spend_gini", { unit: "calls" }) - 27 / 52) < 0.005);
  assert.equal(sum("runaway_sessions", { unit: "calls" }), 1);
  assert.equal(sum("top_session_spend", { unit: "usd", tenant: "acme", session: 'lo"op\\' }), 0.05);
  assert.deepEqual(series("top_session_spend", { unit: "tokens" }), []);
});

test("promtool finds nothing to fault", needsPrograms("promtool"), async (t) => {
  const { text } = await scrape(await busyGateway(t));
  const { status, stdout, stderr } = spawnSync("promtool", ["check", "metrics"], { input: text, encoding: "utf8" });
  assert.deepEqual({ status, output: stdout + stderr }, { status: 0, output: "" });
});

test("every metric is in the manual", async (t) => {
  const manual = readFileSync(new URL("../../docs/metrics.md", import.meta.url), "utf8");
  const { text } = await scrape(await busyGateway(t));
  const names = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  assert.ok(names.length > 30);
  assert.deepEqual(
    names.filter((name) => !manual.includes(`\`${name}\``)),
    [],
  );
});

test("declared tenants, tools and rules are at 0 before their first call", async (t) => {
  const { sum } = await scrape(await gateway(t, { config: policyFor(await provider(t), { tenants: { acme: {} } }) }));
  for (const tenant of ["acme", "default"]) {
    assert.equal(sum("calls_total", { tenant, tool: "web.search", outcome: "refused" }), 0);
    assert.equal(sum("spend_usd_total", { tenant, tool: "web.search" }), 0);
  }
  assert.equal(sum("rule_fires_total", { rule: "search_cap" }), 0);
});

test("shadow mode shows what would have been refused", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t)), shadow: true });
  await searches(13, g, "acme", "loop");
  const { sum } = await scrape(g);
  assert.equal(sum("calls_total", { outcome: "forwarded" }), 13);
  assert.equal(sum("rule_fires_total", { rule: "search_cap", effect: "refuse", shadow: "true" }), 3);
  assert.equal(sum("spend_avoided_usd_total"), 0);
});

test("a budget's share falls, with no further call, when it is raised and as its window moves", async (t) => {
  let nowMs = Date.parse("2026-12-31T20:00:00Z");
  const up = await provider(t);
  const policy = (calls) =>
    policyFor(up, {
      limits: [
        { id: "monthly", per: "tenant", calls, window: "month" },
        { id: "sliding", per: "global", calls: 10, window: "2h" },
      ],
    });
  const g = await gateway(t, { config: policy(5), clock: () => nowMs });
  const shares = async () => {
    const { sum } = await scrape(g);
    return ["monthly", "sliding"].map((limit) => sum("budget_used_ratio", { limit }));
  };
  await searches(4, g, "acme", "s");
  nowMs += 3_600_000;
  await search(g, "acme", "s");
  assert.deepEqual(await shares(), [1, 0.5]);

  writeFileSync(g.file, stringify(policy(20)));
  await g.reload();
  assert.ok((await scrape(g)).sum("reloads_total", { result: "ok" }) > 0);
  assert.deepEqual(await shares(), [0.25, 0.5]);
  nowMs += 1.5 * 3_600_000;
  assert.deepEqual(await shares(), [0.25, 0.1]);
  nowMs = Date.parse("2027-01-01T00:00:00Z");
  assert.deepEqual(await shares(), [0, 0]);
});

test("an idle gateway reports the budget that another has spent", needsRedis, async (t) => {
  const limits = [{ id: "daily", per: "tenant", calls: 10, window: "24h" }];
  const { a, b } = await fleet(t, stores[1], policyFor(await provider(t), { limits, tenants: { acme: {} } }));
  await searches(9, a, "acme", "s");
  assert.equal((await scrape(b)).sum("budget_used_ratio", { tenant: "acme" }), 0.9);
});

test("shows each tenant's queue, and how its waits ended", async (t) => {
  const held = [];
  const up = await upstream(t, (request, res) => (request.n === 1 ? held.push(res) : sendJson(res, {})));
  const g = await gateway(t, { config: policyFor(up, { web: { quota: { concurrent: 1, max_wait: "50s" } } }) });
  const calls = [search(g, "first", "s")];
  await until(() => held.length === 1);
  calls.push(search(g, "acme", "s", "a"), search(g, "acme", "s", "b"));
  await until(async () => (await scrape(g)).sum("queue_depth", { upstream: "web", tenant: "acme" }) === 2);
  await until(async () => (await scrape(g)).sum("queue_oldest_seconds", { tenant: "acme" }) > 0.01);
  sendJson(held[0], {});
  await Promise.all(calls);
  const { sum } = await scrape(g);
  assert.equal(sum("queue_depth"), 0);
  assert.equal(sum("queued_calls_total", { tenant: "acme", result: "admitted" }), 2);
  assert.equal(sum("queued_calls_total", { tenant: "first" }) ?? 0, 0);
  assert.ok(sum("queue_wait_seconds_total", { tenant: "acme" }) > 0);
});

for (const fault of ["freeze", "kill"]) {
  test(`after a ${fault} of Redis a scrape says so, and the gateway stays ready`, needsRedis, async (t) => {
    const server = await redis(t);
    const g = await gateway(t, { config: policyFor(await provider(t)), store: server.address });
    await until(async () => (await search(g, "acme", "s")).status === 200);
    await server[fault]();
    const { sum } = await until(async () => {
      const scraped = await scrape(g);
      return scraped.sum("store_up") === 0 && scraped.sum("sessions_active") === undefined && scraped;
    });
    assert.equal(sum("calls_total", { outcome: "forwarded" }), 1);
    assert.equal((await send(`${g.adminUrl}/readyz`)).status, 200);
    assert.equal((await api(g, "block", { tenant: "acme", session: "s" })).status, 503);
    const { json } = await api(g, "overview");
    assert.deepEqual([json.fleet, json.warnings], [undefined, ["This gateway cannot reach its store."]]);
  });
}

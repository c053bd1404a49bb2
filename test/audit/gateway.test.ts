/** The audit log of a real gateway, and its replay under the policy that wrote it. */

import assert from "node:assert/strict";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { Pool } from "undici";
import { replayLog } from "../../gateway/audit/replay/replay.ts";
import { verifyLogs } from "../../gateway/audit/verify.ts";
import { readPolicy } from "../../gateway/config.ts";
import { gateway, policyFile, tempDir } from "../support/gateway.ts";
import { corpus, needsCorpus } from "../support/needs.ts";
import { serve } from "../support/process.ts";
import { until } from "../support/until.ts";
import { sendJson, upstream } from "../support/upstream.ts";
import { readCalls, readLog, START_MS } from "./support.ts";

/** A gateway with an audit log and the durable store, on a clock that the test moves. */
async function audited(t, options) {
  const audit = join(tempDir(t), "audit.jsonl");
  const time = { nowMs: START_MS };
  const running = await gateway(t, { audit, store: join(tempDir(t), "store"), clock: () => time.nowMs, ...options });
  const pool = new Pool(running.url, { connections: 32 });
  t.after(() => pool.destroy());
  const send = async (path, session, json, headers) => {
    const { statusCode, body } = await pool.request({
      path,
      method: json ? "POST" : "GET",
      headers: { "x-session-id": session, ...(json && { "content-type": "application/json" }), ...headers },
      body: json && JSON.stringify(json),
    });
    await body.dump();
    return statusCode;
  };
  const admin = async (action, body) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const reply = await fetch(`${running.adminUrl}/api/${action}`, init);
    assert.equal(reply.status, 200, await reply.text());
  };
  /** Stops the gateway, and checks that its own policy decides every call as it did. */
  const replayed = async () => {
    await running.close(60_000);
    assert.deepEqual((await verifyLogs([audit])).warnings, []);
    const report = await replayLog(audit, running.runtime.policy());
    assert.deepEqual([report.changes, report.notes], [[], []]);
    assert.deepEqual(
      { outcomes: report.outcomes, spend_usd: report.spend_usd, tokens: report.tokens },
      report.recorded,
    );
    return report;
  };
  return { ...running, audit, time, send, admin, replayed };
}

/** Runs `act(item)` for each item, `width` at a time. */
async function inParallel(items, width, act) {
  const rest = items.values();
  await Promise.all(
    Array.from({ length: width }, async () => {
      for (const item of rest) await act(item);
    }),
  );
}

/** Seeded requests, which an `unevenUpstream` answers out of order. */
function traffic(count, sessions = 6) {
  const request = fc.record({ session: fc.nat(sessions - 1), query: fc.nat(5), gapMs: fc.nat(200), roll: fc.nat(99) });
  return fc.sample(fc.noBias(request), { seed: 6, numRuns: count });
}

function unevenUpstream(t, respond = (_request, res) => sendJson(res, { ok: true })) {
  return upstream(t, async (request, res) => {
    for (let turns = (request.n * 7) % 11; turns > 0; turns--) await nextTurn();
    respond(request, res);
  });
}

function gate(id, expr, result = {}) {
  const action = { type: "gate", result: { status: "rate_limited", message: "No.", ...result } };
  return { id, on: "tool_start", condition: { type: "expression", expr }, action };
}

function completion(res, prompt_tokens, completion_tokens) {
  const usage = { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens };
  sendJson(res, { object: "chat.completion", model: "m", choices: [], usage });
}

const refusers = ({ rules }) =>
  rules
    .filter(({ effect }) => effect === "refuse")
    .map(({ rule }) => rule)
    .sort();
const search = (more) => ({ "web.search": { match: "GET /search", params: { query: "q" }, cost_usd: 0.005, ...more } });

test("replay agrees on caps, windows, loops, fallback hits, blocks and grants", async (t) => {
  const { url } = await unevenUpstream(t);
  const cached = { fallback_tool: "cache.get", fallback_params: { key: "search:{{tool.params.query}}" } };
  const hooks = [
    gate("cap", "session.tool_calls.web_search.count >= 12", cached),
    gate("loop", "session.repeats >= 3"),
  ];
  const limits = [{ id: "rate", per: "tenant", calls: 20, window: "5s" }];
  const g = await audited(t, {
    config: { gateway: { upstreams: { api: { url, tools: search() } }, limits }, execution: { hooks } },
  });
  await inParallel([...traffic(400, 10).entries()], 16, async ([i, { session, query, gapMs }]) => {
    g.time.nowMs += gapMs;
    if (i === 100) {
      await g.admin("block", { tenant: "default", session: "s1", force: true });
      assert.equal(await g.send("/api/search?q=0", "s1"), 403);
      await g.admin("unblock", { tenant: "default", session: "s1" });
    }
    if (i === 330) await g.admin("grant", { tenant: "default", session: "s2", calls: 3 });
    await g.send(`/api/search?q=${session < 3 ? query % 2 : query + (i % 9)}`, `s${session}`);
  });
  const report = await g.replayed();
  assert.deepEqual(refusers(report), ["cap", "loop", "rate"]);
  assert.ok(report.outcomes.fallback > 0 && report.outcomes.refused > 0 && report.calls === 401);
});

test("replay agrees on holds, waits and slots", async (t) => {
  const { url } = await unevenUpstream(t, ({ n }, res) =>
    n % 9 ? completion(res, 20, n % 300) : sendJson(res, {}, 500),
  );
  const upstreams = { llm: { url, protocol: "openai", prices: { m: { input: 10, output: 100 } } } };
  const limits = [
    { id: "bill", per: "session", usd: 0.2 },
    { id: "slots", per: "global", concurrent: 6 },
  ];
  const g = await audited(t, { config: { gateway: { upstreams, limits } } });
  await inParallel(traffic(300, 3), 12, async ({ session, gapMs, roll }) => {
    g.time.nowMs += gapMs % 10;
    const messages = [{ role: "user", content: "hello" }];
    await g.send("/llm/v1/chat/completions", `s${session}`, {
      model: "m",
      messages,
      max_tokens: roll < 90 ? 600 : undefined,
    });
  });
  assert.ok(refusers(await g.replayed()).includes("bill"));
  assert.ok(readCalls(g.audit).some(({ waited_ms }) => waited_ms !== undefined));
});

test("replay agrees on a quota's queue", async (t) => {
  const { url } = await unevenUpstream(t);
  const quota = { calls: 20, window: "200ms", max_wait: "150ms" };
  const g = await audited(t, {
    config: { gateway: { upstreams: { api: { url, tools: search(), quota } } } },
  });
  // The queue's timers are real ones. The clock follows them, but stands still between a decision and its commit.
  const originMs = START_MS - performance.now();
  const ticking = setInterval(() => {
    g.time.nowMs = originMs + performance.now();
  }, 1);
  t.after(() => clearInterval(ticking));
  await inParallel(traffic(150), 30, ({ session, query }) => g.send(`/api/search?q=${query}`, `s${session}`));
  assert.equal((await g.replayed()).calls, 150);
});

test("replay agrees on fresh repeats and a fallback tool", async (t) => {
  const { url } = await unevenUpstream(t);
  const tools = { ...search({ cache: { fresh_for: "1h" } }), "cheap.search": { match: "GET /cheap", cost_usd: 0.001 } };
  const hooks = [gate("dear", "tool.name == 'web.search' && session.calls >= 3", { fallback_tool: "cheap.search" })];
  const limits = [{ id: "cheap", per: "session", tool: "cheap.search", calls: 4 }];
  const g = await audited(t, {
    config: { gateway: { upstreams: { api: { url, tools } }, limits }, execution: { hooks } },
  });
  await inParallel(traffic(150, 12), 16, ({ session, query }) => g.send(`/api/search?q=${query % 4}`, `s${session}`));
  const { outcomes } = await g.replayed();
  assert.ok(outcomes.cached > 0 && outcomes.fallback > 0 && outcomes.refused > 0, JSON.stringify(outcomes));

  const under = async (more) => {
    const file = policyFile(t, { gateway: { upstreams: { api: { url, tools } } }, ...more });
    return (await replayLog(g.audit, await readPolicy([file], { env: {} }))).changes;
  };
  assert.ok((await under({})).some(({ replayed }) => replayed === "not_made"));
  const always = [gate("dear", "tool.name == 'web.search'", { fallback_tool: "cheap.search" })];
  assert.ok((await under({ execution: { hooks: always } })).some(({ recorded }) => recorded === "not_made"));
});

test("replay notes the hits that a Vary header or a credential in the body made misses", async (t) => {
  const { url } = await upstream(t, (_request, res) => sendJson(res.setHeader("vary", "accept-language"), {}));
  const tools = { "web.search": { match: "POST /search" }, "web.fetch": { match: "GET /fetch", cache: true } };
  const cached = { fallback_tool: "cache.get", fallback_params: { key: "{{tool.params.query}}" } };
  const hooks = [gate("cap", "tool.name == 'web.search' && session.tool_calls.web_search.count >= 1", cached)];
  const limits = [{ id: "fetches", per: "session", tool: "web.fetch", calls: 1 }];
  const g = await audited(t, {
    config: { gateway: { upstreams: { api: { url, tools } }, limits }, execution: { hooks } },
  });
  const statuses = [];
  for (const caller of ["en", "en", "fr"]) {
    statuses.push(await g.send("/api/search", "s1", { query: "tides", api_key: `key-of-${caller}` }));
    statuses.push(await g.send("/api/fetch", "s1", undefined, { "accept-language": caller }));
    g.time.nowMs += 1000;
  }
  assert.deepEqual(statuses, [200, 200, 200, 200, 429, 429]);
  await g.close(60_000);
  const { changes, notes } = await replayLog(g.audit, g.runtime.policy());
  assert.deepEqual(changes, [{ recorded: "refused", replayed: "fallback", calls: 2 }]);
  assert.match(notes.join("\n"), /Vary.*: 1\.\n.*body differs: 1\./);
});

test("replay agrees on the circuit breaker pattern", needsCorpus, async (t) => {
  const { url } = await unevenUpstream(t, ({ n }, res) => sendJson(res, {}, n % 40 < 20 ? 200 : 503));
  const g = await audited(t, { files: [corpus("digitorn/circuit-breaker.yaml")], upstream: url, tool: "web.fetch" });
  const requests = traffic(600, 2);
  while (requests.length > 0) {
    await inParallel(requests.splice(0, 100), 24, ({ session, query }) =>
      g.send(`/search?query=${query}`, `s${session}`),
    );
    await until(() => g.runtime.state().inFlight === 0);
    g.time.nowMs += 40_000;
  }
  const { outcomes } = await g.replayed();
  assert.ok(outcomes.fallback + outcomes.refused > 0 && outcomes.forwarded > 60, JSON.stringify(outcomes));
});

test("the audit-everything pattern works unchanged, through rotation, reload and kill -9", needsCorpus, async (t) => {
  const { url } = await upstream(t);
  const cwd = tempDir(t);
  const file = join(cwd, "audit.jsonl");
  const start = () => serve(t, [corpus("digitorn/audit-everything.yaml"), "--upstream", url], { cwd });
  const headers = { "x-session-id": "s1", "x-user-id": "u1", "x-tool-name": "web.search" };
  const call = async (running, calls) => {
    await (await fetch(`${running.url}/search?query=cats&api_key=hunter2-hunter2`, { headers })).text();
    await until(() => readCalls(file).length === calls);
  };
  const first = await start();
  await call(first, 1);
  const { took_ms, ...fields } = readCalls(file)[0].fields;
  assert.equal(typeof took_ms, "number");
  const params = { query: "cats", api_key: "[redacted]" };
  assert.deepEqual(fields, { session: "s1", user: "u1", tool: "web.search", params, status: "success", tokens: 0 });

  renameSync(file, `${file}.1`);
  writeFileSync(file, "");
  first.child.kill("SIGHUP");
  await until(() => readLog(file).some(({ event }) => event === "reload"));
  await call(first, 1);
  await first.kill();
  const second = await start();
  await call(second, 2);
  await second.kill("SIGTERM");
  const { chains, warnings } = await verifyLogs([file, `${file}.1`]);
  assert.deepEqual([chains.length, chains[0].from.n, warnings.length], [1, 0, 1]);
});

test("the log names the injected credential, and holds no key", async (t) => {
  const { url } = await upstream(t);
  const upstreams = { api: { url, headers: { authorization: "Bearer {{env.API_KEY}}" }, tools: search() } };
  const env = { API_KEY: "upstream/key+0123456789", ACME_KEY: "tenant-key-0123456789" };
  const g = await audited(t, {
    env,
    config: { gateway: { upstreams, tenants: { acme: { keys: ["{{env.ACME_KEY}}"] } } } },
  });
  const query = encodeURIComponent(`${env.API_KEY} ${env.ACME_KEY}`);
  assert.equal(await g.send(`/api/search?q=${query}`, "s1", undefined, { "x-spendgate-key": env.ACME_KEY }), 200);
  await g.close(60_000);
  const [line] = readCalls(g.audit);
  assert.deepEqual([line.tenant, line.credential, line.params.query], ["acme", "env.API_KEY", "[redacted] [redacted]"]);
  assert.doesNotMatch(readFileSync(g.audit, "utf8"), /0123456789/);
});

test("keys that reloads took away stay hidden", async (t) => {
  const { url } = await upstream(t);
  const keys = ["first-0123456789", "second-0123456789", "third-0123456789"];
  const env = Object.fromEntries(keys.map((key, i) => [`KEY_${i}`, key]));
  const config = (i) => ({
    gateway: { upstreams: { api: { url, headers: { "x-key": `{{env.KEY_${i}}}` }, tools: search() } } },
  });
  const file = policyFile(t, config(0));
  const g = await audited(t, { env, files: [file] });
  for (const i of [1, 2]) {
    writeFileSync(file, JSON.stringify(config(i)));
    assert.ok(await g.reload());
  }
  await g.send(`/api/search?q=${keys.join(",")}`, "s1");
  await g.close(60_000);
  assert.equal(readCalls(g.audit)[0].params.query, "[redacted],[redacted],[redacted]");
});

// The trace is from the Azure Public Dataset (CC-BY-4.0). It has no caller ids: the split into sessions is ours.
test("a real trace gives its exact token totals in the metrics, the report and the log", needsCorpus, async (t) => {
  const csv = readFileSync(corpus("traces/azure-llm-2023-code.csv"), "utf8");
  const rows = csv
    .trim()
    .split(/\r?\n/)
    .slice(1)
    .map((row) => row.split(",").slice(1).map(Number));
  const { url } = await upstream(t, ({ body }, res) => completion(res, ...rows[JSON.parse(body).seed]));
  const upstreams = { llm: { url, protocol: "openai", prices: { m: { input: 1, output: 2 } } } };
  const g = await audited(t, { config: { gateway: { upstreams } } });
  await inParallel([...rows.keys()], 32, async (seed) => {
    const request = { model: "m", seed, messages: [{ role: "user", content: "…" }] };
    assert.equal(await g.send("/llm/v1/chat/completions", `s${seed % 100}`, request), 200);
  });
  await until(() => g.runtime.state().inFlight === 0);
  const expected = [8819, 18_059_974, 245_896];
  const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

  const metrics = (await (await fetch(`${g.adminUrl}/metrics`)).text()).split("\n");
  const metric = (series) =>
    sum(
      metrics.filter((line) => series.test(line)),
      (line) => Number(line.split(" ").at(-1)),
    );
  assert.deepEqual(
    [/^spendgate_calls_total\{/, /^spendgate_tokens_total\{.*"input"/, /^spendgate_tokens_total\{.*"output"/].map(
      metric,
    ),
    expected,
  );
  const { total } = await (await fetch(`${g.adminUrl}/api/report?month=2026-12`)).json();
  assert.deepEqual([total.calls, total.input_tokens, total.output_tokens], expected);
  const { spend_usd } = await g.replayed();
  const lines = readCalls(g.audit);
  assert.deepEqual([lines.length, sum(lines, (l) => l.input_tokens), sum(lines, (l) => l.output_tokens)], expected);
  assert.deepEqual([total.usd, spend_usd], [18.551766, 18.551766]);
});

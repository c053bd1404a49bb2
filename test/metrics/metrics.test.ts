import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { parseMetrics } from "../support/observe.ts";
import { outcome, standIn } from "./stand-in.ts";

const scrape = async (metrics) => parseMetrics(String(await metrics.render()));

test("series and memory level off under 50,000 distinct sessions, tenants, tools and models", async (t) => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const limits = [{ id: "monthly", per: "tenant", usd: 1, window: "month" }];
  const { metrics } = await standIn(t, { limits, tenants: { acme: {} } });
  const flood = async (from, to) => {
    for (let i = from; i < to; i++) {
      // A third of the names are new, and the rest recombine the first ones, which hold the labels.
      const [tenant, tool] = i % 3 === 0 ? [`t${i}`, `tool${i}`] : [`t${i % 701}`, `tool${i % 293}`];
      const uses = [{ id: "monthly", used: i, max: 1e9 }];
      metrics.record(
        outcome({
          tenant,
          tool,
          session: `s${i}`,
          model: `m${i}`,
          waitedMs: 1,
          limits: uses,
          charge: { inputTokens: 1 },
        }),
      );
    }
    const lines = String(await metrics.render()).split("\n").length;
    collect();
    return { lines, heap: process.memoryUsage().heapUsed };
  };
  const early = await flood(0, 50_000);
  const late = await flood(50_000, 200_000);
  assert.equal(late.lines, early.lines);
  assert.ok(late.heap - early.heap < 2e6, `the heap grew by ${late.heap - early.heap} bytes`);

  metrics.record(outcome({ tenant: "acme" }));
  metrics.record(outcome({ tenant: "acme", tool: "late.tool" }));
  metrics.record(outcome({ tenant: "late" }));
  const { sum, series } = await scrape(metrics);
  const distinct = (name, label) => new Set(series(name).map(({ labels }) => labels[label])).size;
  // Besides the capped names: `other`, and the declared ones.
  assert.deepEqual(
    [distinct("calls_total", "tenant"), distinct("calls_total", "tool"), distinct("tokens_total", "model")],
    [503, 202, 101],
  );
  assert.deepEqual([sum("calls_total"), sum("tokens_total")], [200_003, 200_000]);
  for (const [tenant, tool] of [
    ["acme", "web.search"],
    ["acme", "other"],
    ["other", "web.search"],
  ]) {
    assert.equal(sum("calls_total", { tenant, tool }), 1);
  }
});

test("a scrape among calls shows every count as it stood at one instant", async (t) => {
  const { metrics } = await standIn(t);
  const record = (i) =>
    metrics.record(outcome({ tenant: `t${i % 500}`, tool: `tool${i % 11}`, model: "m", charge: { inputTokens: 3 } }));
  for (let i = 0; i < 5000; i++) record(i);

  let text;
  const scraping = metrics.render().then((bytes) => {
    text = String(bytes);
  });
  for (let i = 0; text === undefined; i++, await nextTurn()) record(i % 5000);
  await scraping;

  const { sum } = parseMetrics(text);
  const calls = sum("calls_total");
  assert.ok(calls >= 5000);
  assert.deepEqual([sum("tokens_total"), sum("upstream_duration_seconds_count")], [3 * calls, calls]);
  for (const name of ["spend_usd_total", "model_spend_usd_total"]) assert.equal(sum(name), calls / 200);
});

test("awkward names stay apart, and each is one series", async (t) => {
  const { metrics } = await standIn(t);
  const pairs = [
    ["a,tool:b", "c"],
    ["a", "b,tool:c"],
    ['"} 1\\', "__proto__"],
    ["a", "x\ud800"],
    ["a", "x\ud801"],
  ];
  for (const [tenant, tool] of pairs) metrics.record(outcome({ tenant, tool }));
  const forwarded = (await scrape(metrics))
    .series("calls_total", { outcome: "forwarded" })
    .filter(({ value }) => value > 0);
  assert.deepEqual(
    forwarded.map(({ labels, value }) => [labels.tenant, labels.tool, value]),
    [...pairs.slice(0, 3).map((pair) => [...pair, 1]), ["a", "other", 2]],
  );
});

test("token kinds add up to what was charged, and inexact charges show", async (t) => {
  const { metrics } = await standIn(t);
  const charge = {
    inputTokens: 1000,
    cacheReadTokens: 700,
    cacheWriteTokens: 200,
    outputTokens: 50,
    reasoningTokens: 30,
  };
  metrics.record(outcome({ model: "m", charge, outgrewHold: true }));
  metrics.record(outcome({ model: "n", kind: "failed", charge: { estimated: true, nanodollars: 2e9 } }));
  const { series, sum } = await scrape(metrics);
  assert.deepEqual(
    Object.fromEntries(series("tokens_total", { model: "m" }).map(({ labels, value }) => [labels.kind, value])),
    {
      input: 100,
      cache_read: 700,
      cache_write: 200,
      output: 20,
      reasoning: 30,
    },
  );
  assert.deepEqual(
    ["outgrown_holds_total", "estimated_charges_total", "estimated_spend_usd_total", "spend_avoided_usd_total"].map(
      (name) => sum(name),
    ),
    [1, 1, 2, 0],
  );
});

test("latency buckets include their bound, and leave out calls that never left", async (t) => {
  const { metrics } = await standIn(t);
  for (const durationMs of [5, 6, 1e6]) metrics.record(outcome({ end: { durationMs } }));
  metrics.record(outcome({ kind: "failed", unsent: true }));
  const { sum } = await scrape(metrics);
  assert.deepEqual(
    ["0.005", "0.01", "300", "+Inf"].map((le) => sum("upstream_duration_seconds_bucket", { le })),
    [1, 2, 2, 3],
  );
  assert.equal(sum("upstream_duration_seconds_sum"), 1000.011);
});

test("a scrape goes out even if the store never answers", async (t) => {
  const { metrics, runtime, state } = await standIn(t);
  runtime.store.concentration = () => new Promise(() => {});
  state.audit = { up: false, droppedLines: 7 };
  const { sum } = await scrape(metrics);
  assert.deepEqual([sum("sessions_active"), sum("audit_up"), sum("audit_dropped_lines_total")], [undefined, 0, 7]);
});

test("the page's history keeps a day, in steps", async (t) => {
  const { history } = (await standIn(t)).metrics;
  const HOUR = 3_600_000;
  for (const hour of [1, 30, 30.5, 47]) history.record(outcome({ settledAtMs: hour * HOUR }));
  history.record(outcome({ kind: "refused", end: undefined, charge: { nanodollars: 0 }, decidedAtMs: 47.5 * HOUR }));
  assert.deepEqual(history.timeline("calls", 48 * HOUR, 4, 47.9 * HOUR), {
    startMs: 0,
    stepMs: 12 * HOUR,
    spent: [0, 0, 2, 1],
    avoided: [0, 0, 0, 1],
  });
  assert.deepEqual(history.timeline("usd", HOUR, 1, 47.9 * HOUR).spent, [5e6]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { gateway } from "../support/gateway.ts";
import { api, chat, fleet, policyFor, provider, search, searches, stores } from "../support/observe.ts";
import { until } from "../support/until.ts";
import { sendJson, upstream } from "../support/upstream.ts";

for (const kind of stores) {
  test(`totals a month by tenant, tool and model, on ${kind.name}`, kind.options, async (t) => {
    const { a, b } = await fleet(t, kind, policyFor(await provider(t)), { clock: () => Date.parse("2036-12-15") });
    await searches(6, a, "acme", "s");
    await searches(6, b, "acme", "s");
    await chat(a, "acme", "s");
    await chat(b, "zeta", "s", { model: "large", input: 1000, output: 500 });
    const { json } = await until(async () => {
      const reply = await api(a, "report");
      return reply.json.total.output_tokens === 520 && reply;
    });
    assert.equal(json.month, "2036-12");
    assert.deepEqual(
      json.rows.map(({ tenant, model, calls, input_tokens, output_tokens, usd }) => [
        tenant,
        model,
        calls,
        input_tokens,
        output_tokens,
        usd,
      ]),
      [
        ["acme", "small", 1, 100, 20, 0.00014],
        ["acme", "", 10, 0, 0, 0.05],
        ["zeta", "large", 1, 1000, 500, 0.002],
      ],
    );
    assert.deepEqual(
      json.tenants.map(({ tenant, usd }) => [tenant, usd]),
      [
        ["acme", 0.05014],
        ["zeta", 0.002],
      ],
    );
    assert.equal(json.total.usd, 0.05214);
  });
}

test("a month runs from its first UTC instant to its last, and says when it has aged out", async (t) => {
  let nowMs = Date.parse("2028-01-31T23:59:59.999Z");
  const g = await gateway(t, { config: policyFor(await provider(t)), clock: () => nowMs });
  for (const at of ["01-31T23:59:59.999", "02-01T00:00", "02-29T23:59:59.999", "03-01T00:00"]) {
    nowMs = Date.parse(`2028-${at}Z`);
    await search(g, "acme", "s");
  }
  const report = async (month) => {
    const { json } = await api(g, `report?month=${month}`);
    return [json.total.calls, json.complete];
  };
  assert.deepEqual(await Promise.all(["2028-01", "2028-02", "2028-03"].map(report)), [
    [1, true],
    [2, true],
    [1, true],
  ]);
  nowMs = Date.parse("2029-03-20");
  assert.deepEqual(await report("2028-02"), [1, false]);
});

test("a charge that no provider confirmed is marked", async (t) => {
  const silent = await upstream(t, (_, res) => sendJson(res, { object: "chat.completion", choices: [] }));
  const g = await gateway(t, { config: policyFor(silent) });
  await chat(g, "acme", "s");
  const { total } = (await api(g, "report")).json;
  assert.ok(total.usd > 0);
  assert.deepEqual([total.estimated_calls, total.estimated_usd], [1, total.usd]);
});

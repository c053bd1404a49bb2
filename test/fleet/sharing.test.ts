import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { serve } from "../support/process.ts";
import { needsRedis, redis } from "../support/redis.ts";
import { until } from "../support/until.ts";
import { sendJson, upstream } from "../support/upstream.ts";
import { countOf, gateways, metric, search, searchPolicy } from "./fleet.ts";

const sessionCap = fileURLToPath(new URL("../../policies/examples/session-cap.yaml", import.meta.url));

describe("gateways on one Redis", needsRedis, () => {
  test("300 calls at once through three processes pass a cap of 10 ten times, and share their replies", async (t) => {
    const [server, api] = [await redis(t), await upstream(t)];
    const args = [sessionCap, "--upstream", api.url, "--tool", "web.search", "--store", server.url];
    const fleet = await Promise.all([0, 1, 2].map(() => serve(t, args)));
    const replies = await Promise.all(Array.from({ length: 300 }, (_, i) => search(fleet[i % 3], "one", `q${i}`)));
    assert.deepEqual([api.seen.length, countOf(replies, 200), countOf(replies, 429)], [10, 10, 290]);
    // A gateway sends a reply to its caller first, and then to Redis.
    await until(async () => (await search(fleet[0], "one", "new")).body.spendgate.available.length === 10);
    for (const { url, n } of api.seen) {
      for (const one of fleet) {
        const { status, body } = await search(one, "one", url.split("=")[1]);
        assert.deepEqual([status, body.n, body.spendgate.cached], [200, n, true]);
      }
    }
    assert.equal(api.seen.length, 10);
  });

  for (const [name, limit] of Object.entries({
    "a session's cap": { per: "session", calls: 20 },
    "a global window": { per: "global", calls: 20, window: "1h" },
    "a tenant's budget": { per: "tenant", usd: 0.1, window: "30d" },
  })) {
    test(`no replica counts alone under ${name}`, async (t) => {
      const [server, api] = [await redis(t), await upstream(t)];
      const config = searchPolicy(api.url, { limits: [{ id: "cap", ...limit }] });
      const fleet = await gateways(t, 2, { config, store: server.url });
      const replies = await Promise.all(Array.from({ length: 100 }, (_, i) => search(fleet[i % 2], "one")));
      assert.deepEqual([api.seen.length, countOf(replies, 429)], [20, 80]);
    });
  }

  test("a message that one reply could not carry rides on another gateway's, once", async (t) => {
    const server = await redis(t);
    const api = await upstream(t, ({ n }, res) => (n === 1 ? res.end("plain text") : sendJson(res, { n })));
    const hook = {
      id: "warn",
      on: "tool_end",
      condition: { type: "expression", expr: "session.calls == 1" },
      action: { type: "inject_message", role: "system", content: "Slow down." },
    };
    const config = { ...searchPolicy(api.url), execution: { hooks: [hook] } };
    const [first, second] = await gateways(t, 2, { config, store: server.url });
    assert.equal((await search(first, "one")).text, "plain text");
    const carried = await until(async () => (await search(second, "one")).body.spendgate);
    assert.deepEqual(carried.messages, [{ role: "system", content: "Slow down." }]);
    for (const one of [first, second]) assert.equal((await search(one, "one")).body.spendgate, undefined);
  });

  test("a pause that the upstream asks of one gateway holds on the other, which serves the cache", async (t) => {
    const server = await redis(t);
    const api = await upstream(t, ({ n }, res) =>
      n === 1 ? sendJson(res, { n }) : sendJson(res, {}, 429, { "retry-after": "600" }),
    );
    const config = searchPolicy(api.url, {}, { tool: { cache: true }, quota: { calls: 1000, window: "1s" } });
    const [first, second] = await gateways(t, 2, { config, store: server.url });
    await search(first, "one", "known");
    await search(first, "one", "throttled");
    await until(async () => (await server.call("keys", "*:row:p:*")).length > 0);
    const [known, fresh] = [await search(second, "one", "known"), await search(second, "one", "fresh")];
    assert.deepEqual([known.status, known.body.n, fresh.status, api.seen.length], [200, 1, 429, 2]);
    assert.equal(fresh.body.spendgate.hook, "upstream_pause");
  });

  test("every gateway reports the concentration of the whole fleet", async (t) => {
    const [server, api] = [await redis(t), await upstream(t)];
    const [busy, idle] = await gateways(t, 2, { config: searchPolicy(api.url), store: server.url });
    for (const session of ["a", "a", "a", "b"]) await search(busy, session);
    await until(async () => (await metric(idle, 'spendgate_spend_top_share{unit="calls",top="1%"}')) === 0.75);
    assert.equal(await metric(idle, "spendgate_sessions_active"), 2);
  });

  test("after traffic and idleness only the ledger and the format key remain", async (t) => {
    const [server, api] = [await redis(t), await upstream(t)];
    const limits = [
      { id: "cap", per: "session", calls: 3 },
      { id: "rate", per: "tenant", calls: 1000, window: "1s" },
      { id: "slots", per: "global", concurrent: 50 },
    ];
    const settings = { session_ttl: "1s", cache: { ttl: "1s" }, limits };
    const config = searchPolicy(api.url, settings, { tool: { cache: true }, quota: { calls: 1000, window: "1s" } });
    const fleet = await gateways(t, 2, { config, store: server.url });
    await Promise.all(Array.from({ length: 40 }, (_, i) => search(fleet[i % 2], `{session ${i % 10}}`, `q${i}`)));
    assert.ok(api.seen.length >= 30);
    let left;
    const kinds = async () => new Set((await server.call("keys", "*")).map((key) => key.replace(/:d:.*/, ":d")));
    await until(async () => {
      left = await kinds();
      return isDeepStrictEqual(left, new Set(["{spendgate}:meta", "{spendgate}:row:d"]));
    }).catch(() => assert.fail(`left behind: ${[...left]}`));
  });
});

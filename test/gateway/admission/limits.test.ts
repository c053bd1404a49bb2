import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { call, inTurn, manualClock, metricSum, statuses, times, waitingCalls } from "../../support/calls.ts";
import { policyFile, tempDir } from "../../support/gateway.ts";
import { deadUrl } from "../../support/ports.ts";
import { needsRedis, redis } from "../../support/redis.ts";
import { until } from "../../support/until.ts";
import { sendJson } from "../../support/upstream.ts";
import { heldReplies, setUp } from "./support.ts";

const stores = {
  embedded: [{}, (t) => tempDir(t)],
  Redis: [needsRedis, async (t) => (await redis(t)).url],
};

for (const [name, [options, open]] of Object.entries(stores)) {
  describe(`limits on the ${name} store`, options, () => {
    test("a sliding window refuses with a true Retry-After, and describes itself in RateLimit headers", async (t) => {
      const clock = manualClock();
      const limits = [{ id: "rate", per: "session", calls: 2, window: "1m" }];
      const { running } = await setUp(t, { limits }, { clock, store: await open(t) });
      const [first, second, third] = await inTurn(3, () => call(running, "/api/search"));
      assert.equal(first.headers["ratelimit-policy"], '"rate";q=2;w=60');
      assert.match(first.headers.ratelimit, /^"rate";r=1;t=6\d/);
      assert.match(second.headers.ratelimit, /^"rate";r=0;/);
      assert.equal(third.status, 429);
      assert.equal(third.json.message, "This session has used 2 of 2 calls per minute (limit rate).");
      assert.equal(third.headers["x-should-retry"], undefined);

      clock.nowMs += Number(third.headers["retry-after-ms"]) - 1;
      assert.equal((await call(running, "/api/search")).status, 429);
      clock.nowMs += 1;
      assert.equal((await call(running, "/api/search")).status, 200);
    });

    test("a Tokyo monthly cap opens at local midnight on the 1st, and not before", async (t) => {
      const clock = manualClock(Date.parse("2027-01-20T12:00:00+09:00"));
      const limits = [{ id: "monthly", per: "tenant", usd: 0.02, window: "month", timezone: "Asia/Tokyo" }];
      const { running } = await setUp(t, { limits }, { clock, store: await open(t) });
      const replies = await inTurn(3, (i) => call(running, "/api/search", { session: `s${i}` }));
      assert.deepEqual(statuses(replies), [200, 200, 429]);
      assert.equal(replies[2].headers["x-should-retry"], "false");
      assert.equal(replies[2].headers["retry-after"], undefined);
      clock.nowMs = Date.parse("2027-02-01T00:00:00+09:00") - 1;
      assert.equal((await call(running, "/api/search")).status, 429);
      clock.nowMs += 1;
      assert.equal((await call(running, "/api/search")).status, 200);
    });

    test("a dollar budget warns once, and admits a cheaper call that still fits", async (t) => {
      const limits = [{ id: "bill", per: "session", usd: 0.11, warn_at: 0.5 }];
      const { running, api } = await setUp(t, { limits }, { store: await open(t) });
      const replies = await times(20, () => call(running, "/api/fetch"));
      assert.equal(api.seen.length, 5);
      const warnings = replies.flatMap(({ json }) => json.spendgate?.messages ?? []);
      assert.deepEqual(warnings, [{ role: "system", content: "This session has used $0.06 of $0.11 (limit bill)." }]);
      assert.deepEqual(statuses(await inTurn(2, () => call(running, "/api/search"))), [200, 429]);
    });

    test("cancelled and timed-out calls give their slots back", async (t) => {
      const { held, respond, release } = heldReplies();
      const limits = [{ per: "global", concurrent: 2 }];
      const { running, api } = await setUp(t, { limits, api: { timeout: "5s" } }, { respond, store: await open(t) });
      for (let i = 0; i < 5; i++) {
        const leaving = new AbortController();
        const reply = call(running, "/api/search", { signal: leaving.signal });
        await until(() => api.seen.length === i + 1);
        leaving.abort();
        await assert.rejects(reply);
        await until(() => running.runtime.state().inFlight === 0);
      }
      assert.deepEqual(statuses(await times(2, () => call(running, "/api/search"))), [504, 504]);
      held.length = 0;
      const both = times(2, () => call(running, "/api/search"));
      await until(() => held.length === 2);
      assert.equal((await call(running, "/api/search")).status, 429);
      release();
      release();
      assert.deepEqual(statuses(await both), [200, 200]);
    });

    test("calls that may wait for a slot go in order, and one whose caller left uses nothing", async (t) => {
      const { held, respond, release } = heldReplies();
      const limits = [{ per: "session", concurrent: 1, max_wait: "1m" }];
      const { running, api } = await setUp(t, { limits }, { respond, store: await open(t) });
      const leaving = new AbortController();
      const replies = [];
      for (let i = 0; i < 4; i++) {
        replies.push(
          call(running, `/api/search?i=${i}`, i === 1 ? { signal: leaving.signal } : {}).catch(() => "left"),
        );
        await until(() => held.length + waitingCalls(running) === i + 1);
      }
      leaving.abort();
      await until(() => waitingCalls(running) === 2);
      for (let i = 0; i < 3; i++) {
        await until(() => held.length === 1);
        release();
      }
      await Promise.all(replies);
      assert.deepEqual(
        api.seen.map(({ url }) => url),
        ["/search?i=0", "/search?i=2", "/search?i=3"],
      );
      assert.equal((await call(running, "/_spendgate/me")).json.used.calls, 3);
    });

    test("an upstream that says 429 with a wait is spared, and the cache answers meanwhile", async (t) => {
      const clock = manualClock();
      const respond = ({ n, url }, res) =>
        url.includes("busy") ? sendJson(res, {}, 429, { "retry-after": "30" }) : sendJson(res, { n });
      const { running, api } = await setUp(t, { search: { cache: true } }, { respond, clock, store: await open(t) });
      await call(running, "/api/search?query=known");
      assert.equal((await call(running, "/api/search?query=busy")).headers["retry-after"], "30");
      const cached = await times(100, () => call(running, "/api/search?query=known"));
      assert.ok(cached.every(({ json }) => json.n === 1 && json.spendgate.hook === "upstream_pause"));
      clock.nowMs += 10_000;
      assert.equal((await call(running, "/api/search?query=new")).headers["retry-after"], "20");
      assert.equal(api.seen.length, 2);
      assert.equal((await call(running, "/api/search", { headers: { "x-api-key": "another" } })).status, 200);
      clock.nowMs += 20_000;
      assert.equal((await call(running, "/api/search?query=new")).status, 200);
    });
  });
}

test("a tenant's override replaces a limit's size for that tenant alone", async (t) => {
  const limits = [{ id: "daily", per: "tenant", calls: 1, window: "day" }];
  const { running } = await setUp(t, { limits, tenants: { acme: { limits: { daily: 3 } } } }, { clock: manualClock() });
  assert.deepEqual(
    statuses(await inTurn(4, () => call(running, "/api/search", { tenant: "acme" }))),
    [200, 200, 200, 429],
  );
  assert.deepEqual(statuses(await inTurn(2, () => call(running, "/api/search", { tenant: "other" }))), [200, 429]);
});

test("under a dollar limit a call with no price is refused with the line that would price it", async (t) => {
  const { running, api } = await setUp(t, { limits: [{ id: "bill", per: "tenant", usd: 5 }] });
  const { status, json } = await call(running, "/api/other");
  assert.equal(status, 403);
  assert.match(json.message, /gateway\.upstreams\.api, .* tools: \{ "api\.request": \{ cost_usd: 0\.01 \} \}$/);
  assert.equal(api.seen.length, 0);
});

test("a call that never reached the upstream is counted, and costs nothing", async (t) => {
  const { running } = await setUp(t, { api: { url: await deadUrl() } });
  assert.equal((await call(running, "/api/search")).status, 502);
  assert.deepEqual((await call(running, "/_spendgate/me")).json.used, { calls: 1, tokens: 0, usd: 0 });
});

test("rate_limits caps each action per minute", async (t) => {
  const { running } = await setUp(
    t,
    {},
    {
      clock: manualClock(),
      files: [policyFile(t, { tools: { capabilities: { rate_limits: { "*": 1, "web.fetch": 2 } } } })],
    },
  );
  assert.deepEqual(statuses(await inTurn(2, () => call(running, "/api/search"))), [200, 429]);
  assert.deepEqual(statuses(await inTurn(3, () => call(running, "/api/fetch"))), [200, 200, 429]);
  assert.deepEqual(statuses(await inTurn(2, () => call(running, "/api/other"))), [200, 429]);
});

const gate = {
  id: "cap",
  on: "tool_start",
  condition: { type: "expression", expr: "session.calls >= 1" },
  action: { type: "gate", reason: "no" },
};
const limit = { id: "cap", per: "session", calls: 1 };
const shadows = {
  "a hook": { hooks: [{ ...gate, shadow: true }] },
  "a limit": { limits: [{ ...limit, shadow: true }] },
  "the gateway, over a hook": { shadow: true, hooks: [gate] },
  "the gateway, over a limit": { shadow: true, limits: [limit] },
};
for (const [what, settings] of Object.entries(shadows)) {
  test(`shadow on ${what} refuses nothing, and counts what it would have`, async (t) => {
    const { running } = await setUp(t, settings);
    assert.deepEqual(statuses(await inTurn(3, () => call(running, "/api/search"))), [200, 200, 200]);
    assert.equal(await metricSum(running, 'spendgate_rule_fires_total{rule="cap",effect="refuse",shadow="true"}'), 2);
  });
}

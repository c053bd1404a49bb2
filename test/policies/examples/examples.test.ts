import assert from "node:assert/strict";
import { test } from "node:test";
import { gateway } from "../../support/gateway.ts";
import { corpus, needsCorpus } from "../../support/needs.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { examplePath } from "../load/support.ts";

/** Serves a policy on a clock that the test moves, and gives a function that calls through it. */
async function serve(t, file, options) {
  const time = { nowMs: Date.parse("2027-03-31T12:00Z") };
  const { url } = await gateway(t, { files: [file], clock: () => time.nowMs, ...options });
  const call = async (path, { session = "s1", tenant = "acme" } = {}) => {
    const response = await fetch(url + path, { headers: { "x-session-id": session, "x-tenant-id": tenant } });
    const body = await response.json();
    return { status: response.status, headers: response.headers, body, notice: body.spendgate };
  };
  return { time, call };
}

async function times(count, act) {
  const results = [];
  for (let n = 1; n <= count; n++) results.push(await act(n));
  return results;
}

const statuses = (replies) => [...new Set(replies.map(({ status }) => status))];
const warned = (replies) => replies.flatMap(({ notice }, index) => (notice?.messages ? [index + 1] : []));

test("session-cap: ten searches, a warning on the seventh, and then the cache or a refusal", async (t) => {
  const api = await upstream(t);
  const { call } = await serve(t, examplePath("session-cap.yaml"), { upstream: api.url, tool: "web.search" });
  const replies = await times(10, (n) => call(`/?query=q${n}`));
  assert.deepEqual([statuses(replies), warned(replies)], [[200], [7]]);

  const repeat = await call("/?query=q3");
  assert.deepEqual([repeat.status, repeat.body.n, repeat.notice.cached], [200, 3, true]);
  const fresh = await call("/?query=owls");
  assert.deepEqual([fresh.status, fresh.notice.status], [429, "rate_limited"]);
  assert.match(fresh.notice.message, /"owls" was not sent/);
  assert.equal(api.seen.length, 10);
  assert.equal((await call("/?query=owls", { session: "s2" })).status, 200);
});

test("per-minute: thirty calls, a refusal that says when to return, and room a minute later", async (t) => {
  const api = await upstream(t);
  const { call, time } = await serve(t, examplePath("per-minute.yaml"), { upstream: api.url });
  assert.deepEqual(statuses(await times(30, () => call("/"))), [200]);
  time.nowMs += 59_000;
  const { status, notice, headers } = await call("/");
  assert.deepEqual([status, notice.hook, api.seen.length], [429, "session_rate", 30]);
  time.nowMs += Number(headers.get("retry-after")) * 1000;
  assert.equal((await call("/")).status, 200);
});

test("dollar-budget: $2 buys eight scrapes, with a warning at $1.50", async (t) => {
  const api = await upstream(t);
  const { call } = await serve(t, examplePath("dollar-budget.yaml"), { env: { SCRAPER_URL: api.url } });
  const replies = await times(9, () => call("/scraper/page"));
  assert.deepEqual([api.seen.length, warned(replies)], [8, [6]]);
  assert.deepEqual([replies[8].status, replies[8].notice.hook], [429, "session_bill"]);
});

test("loop-guard: the third identical call is warned and the fourth refused, while others pass", async (t) => {
  const api = await upstream(t);
  const { call } = await serve(t, examplePath("loop-guard.yaml"), { upstream: api.url });
  const replies = await times(4, () => call("/?q=same"));
  assert.deepEqual([replies.map(({ status }) => status), warned(replies)], [[200, 200, 200, 403], [3]]);
  assert.equal((await call("/?q=other")).status, 200);
  assert.equal(api.seen.length, 4);
});

test("cheaper-provider: five searches go to the dear provider, twenty to the cheap one, and no more", async (t) => {
  const [premium, budget] = [await upstream(t), await upstream(t)];
  const env = { PREMIUM_URL: premium.url, BUDGET_URL: budget.url };
  const { call } = await serve(t, examplePath("cheaper-provider.yaml"), { env });
  const replies = await times(26, (n) => call(`/premium/search?q=q${n}`));
  assert.deepEqual([premium.seen.length, budget.seen.length], [5, 20]);
  const { method, url, body } = budget.seen[0];
  assert.deepEqual([method, url, JSON.parse(body)], ["POST", "/v1/find", { text: "q6" }]);
  assert.deepEqual([statuses(replies.slice(0, 25)), replies[5].body.url, replies[25].status], [[200], "/v1/find", 429]);
});

for (const { name, file, tool, failures, pauseMs, options } of [
  {
    name: "circuit-breaker",
    file: examplePath("circuit-breaker.yaml"),
    tool: "page.fetch",
    failures: 5,
    pauseMs: 30_000,
  },
  {
    name: "Digitorn's circuit breaker",
    file: corpus("digitorn", "circuit-breaker.yaml"),
    tool: "web.fetch",
    failures: 3,
    pauseMs: 60_000,
    options: needsCorpus,
  },
]) {
  test(
    `${name}: opens after ${failures} failures in a row, serves the cache while open, and recovers`,
    options ?? {},
    async (t) => {
      const api = await upstream(t, ({ n, url }, res) => sendJson(res, { n }, url === "/down" ? 500 : 200));
      const { call, time } = await serve(t, file, { upstream: api.url, tool });
      await times(failures - 1, () => call("/down"));
      const good = await call("/page");
      assert.deepEqual(statuses(await times(failures, () => call("/down"))), [500]);
      const sent = api.seen.length;

      time.nowMs += pauseMs - 1;
      const { status, body, notice } = await call("/page");
      assert.deepEqual([status, body.n, notice.status, notice.cached], [200, good.body.n, "service_unavailable", true]);
      const miss = await call("/new", { session: "s2" });
      assert.deepEqual([miss.status, miss.headers.get("retry-after")], [503, String(pauseMs / 1000)]);
      assert.equal(api.seen.length, sent);
      assert.equal((await call("/page", { tenant: "other" })).status, 200);

      time.nowMs += 2;
      const after = await call("/page");
      assert.deepEqual([after.status, after.body.n, after.notice], [200, sent + 2, undefined]);
    },
  );
}

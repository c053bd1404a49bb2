import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { call, inTurn, metricSum, times } from "../support/calls.ts";
import { gateway, tempDir } from "../support/gateway.ts";
import { corpus, needsCorpus } from "../support/needs.ts";
import { serve } from "../support/process.ts";
import { upstream } from "../support/upstream.ts";

const PATTERN = corpus("digitorn/rate-limit-with-fallback.yaml");
const WARNING = "You have used 5 of 10 search calls this session. Consolidate.";

const ways = {
  GET: (to, query) => call(to, `/search?query=${query}`, { tool: "web.search" }),
  POST: (to, query) => call(to, "/search", { tool: "web.search", method: "POST", body: JSON.stringify({ query }) }),
};

describe("the published rate-limit pattern", needsCorpus, () => {
  for (const [method, search] of Object.entries(ways)) {
    test(`caps, warns and falls back for a ${method}`, async (t) => {
      const api = await upstream(t);
      const running = await serve(t, [PATTERN, "--upstream", api.url], { cwd: tempDir(t) });

      const replies = await inTurn(10, (i) => search(running, `q${i + 1}`));
      assert.deepEqual(
        replies.map(({ json }) => json.n),
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
      );
      assert.deepEqual(
        replies.filter(({ json }) => json.spendgate),
        [replies[4]],
      );
      assert.deepEqual(replies[4].json.spendgate, { messages: [{ role: "system", content: WARNING }] });
      assert.equal(decodeURIComponent(replies[4].headers["x-spendgate-message"]), WARNING);

      const repeat = await search(running, "q5");
      assert.equal(repeat.status, 200);
      assert.equal(repeat.json.n, 5);
      assert.equal(repeat.headers["x-spendgate-status"], "rate_limited");
      assert.match(
        repeat.text,
        /^\{"spendgate":\{"status":"rate_limited","message":"session cap reached, use cached results","hook":"cap_searches_per_session","cached":true,"age_s":\d+\},/,
      );

      const fresh = await search(running, "new");
      assert.equal(fresh.status, 429);
      assert.equal(fresh.headers["x-should-retry"], "false");
      assert.equal(fresh.headers["retry-after"], undefined);
      assert.equal(fresh.json.message, "session cap reached, use cached results");
      assert.equal(fresh.json.spendgate.available.length, 10);
      assert.equal(api.seen.length, 10);

      assert.equal((await call(running, "/page", { tool: "web.fetch" })).status, 200);
      assert.equal((await call(running, "/search?query=new", { tool: "web.search", session: "other" })).status, 200);
    });
  }

  test("500 simultaneous calls put 10 on the upstream and give one warning", async (t) => {
    const api = await upstream(t);
    const running = await gateway(t, { files: [PATTERN], upstream: api.url, store: tempDir(t) });
    const replies = await times(500, (i) => ways.GET(running, `q${i}`));
    assert.equal(api.seen.length, 10);
    assert.equal(replies.filter(({ status }) => status === 429).length, 490);
    assert.equal(replies.filter(({ text }) => text.includes(WARNING)).length, 1);
    assert.equal(await metricSum(running, "spendgate_calls_total"), 500);
  });
});

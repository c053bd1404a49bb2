import assert from "node:assert/strict";
import { test } from "node:test";
import { call, times } from "../support/calls.ts";
import { gateway } from "../support/gateway.ts";
import { scrape, stores } from "../support/observe.ts";
import { until } from "../support/until.ts";
import { upstream } from "../support/upstream.ts";

const AGENTS = 50;
/** Twice as many as there are labels for tenants. metrics.test.ts goes on to 200,000 names, without sockets. */
const NAMES = 1000;

for (const { name, options, open } of stores) {
  test(`on ${name}, callers who make up session, tenant and tool names stop adding series`, options, async (t) => {
    const api = await upstream(t);
    const limits = [{ id: "monthly", per: "tenant", calls: 5, window: "month" }];
    const config = { gateway: { upstreams: { api: { url: api.url } }, limits } };
    const running = await gateway(t, { config, store: (await open(t)).store });
    const flood = async (from) => {
      await times(AGENTS, async (agent) => {
        for (let i = from + agent; i < from + NAMES; i += AGENTS) {
          const { status } = await call(running, "/api/x", { session: `s${i}`, tenant: `t${i}`, tool: `tool${i}` });
          assert.equal(status, 200);
        }
      });
      return until(async () => {
        const metrics = await scrape(running);
        // A scrape that the store keeps waiting goes out without the store's series.
        return metrics.sum("calls_total") === from + NAMES && metrics.sum("sessions_active") > 0 && metrics;
      });
    };
    const [early, late] = [await flood(0), await flood(NAMES)];
    for (const label of ["tenant", "tool"]) assert.ok(early.sum("calls_total", { [label]: "other" }) > 0);
    assert.equal(late.samples.length, early.samples.length);
  });
}

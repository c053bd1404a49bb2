import assert from "node:assert/strict";
import { test } from "node:test";
import { openWorld } from "./world/world.ts";

const HOUR_MS = 3_600_000;

async function open(t, limit) {
  const upstreams = { web: { url: "http://127.0.0.1:9", tool: "web.search", cost_usd: 0.01 } };
  const world = await openWorld({ gateway: { session_ttl: "2h", upstreams, limits: [limit] } }, Date.UTC(2027, 0, 1));
  t.after(() => world.close());
  const search = (more) => world.call({ upstream: "web", name: "web.search", tenant: "acme", session: "s", ...more });
  return { clock: world.clock, search };
}

for (const gateway of [0, 1]) {
  const where = gateway === 0 ? "the same gateway" : "another gateway";

  test(`a refund on ${where} reaches a count that started from the session's`, async (t) => {
    const { search } = await open(t, { per: "run", tool: "web.*", usd: 0.02 });
    const named = await search({ run: "r1", gateway });
    assert.ok((await search()).inFlight);
    assert.ok(!(await search()).inFlight);
    await named.end({ unsent: true });
    assert.ok((await search()).inFlight);
    assert.ok(!(await search()).inFlight);
  });

  test(`a call that names no run answers for the session's named calls on ${where}`, async (t) => {
    const { search } = await open(t, { per: "run", tool: "web.*", calls: 3 });
    for (const call of [{}, { run: "r1", gateway }, { run: "r2", gateway }]) assert.ok((await search(call)).inFlight);
    assert.ok(!(await search()).inFlight);
  });
}

test("a run that keeps being refused keeps its count, and one that rests loses it", async (t) => {
  const { clock, search } = await open(t, { per: "run", calls: 1 });
  const admitted = [];
  for (const hours of [0, 1, 1, 1, 2]) {
    clock.nowMs += hours * HOUR_MS;
    admitted.push((await search({ run: "r1" })).inFlight);
  }
  assert.deepEqual(admitted, [true, false, false, false, true]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { boundOf } from "../../policies/bound/bound.ts";
import { policies, search, traffic } from "./world/arbitraries.ts";
import { applies, gateMayStop, limitMayStop, maxFor, ownerOf, periodOf, sum, taken } from "./world/model.ts";
import { openWorld, play } from "./world/world.ts";

const { numRuns, seed } = search(120);

/** `check` calls `met` for each case in which the promise was really put to the test. */
function promise(name, check) {
  test(name, async () => {
    let cases = 0;
    await fc.assert(
      fc.asyncProperty(policies, traffic, async (policy, steps) => {
        await check(policy, steps, () => cases++);
      }),
      { seed, numRuns },
    );
    assert.ok(cases > numRuns / 8, `only ${cases} cases came close`);
  });
}

promise("no window ever holds more than its limit", (policy, steps, met) =>
  play(policy, steps, (step) => {
    for (const call of step.tried.filter(({ inFlight }) => inFlight)) {
      for (const limit of policy.limits.filter((one) => applies(one, call))) {
        const [amount, max] = [taken(limit, call, step), maxFor(limit, call)];
        assert.ok(amount <= max, `${limit.id} holds ${amount} of ${max}`);
        assert.ok(call.priced || limit.unit !== "usd", `an unpriced call passed ${limit.id}`);
        if (amount === max) met();
      }
    }
  }),
);

promise("a refused or waiting call changes no counter", (policy, steps, met) =>
  play(policy, steps, ({ tried, stopped, ended, before, after }) => {
    if (stopped.length < tried.length || ended.length > 0) return;
    assert.deepEqual(after, before);
    met();
  }),
);

promise("a call that fits is admitted", (policy, steps, met) =>
  play(policy, steps, (step) => {
    // A quota also paces its calls, so it may delay one that fits.
    for (const call of step.stopped.filter(({ rule }) => rule !== "quota")) {
      const limit = policy.limits.find(({ id }) => id === call.rule);
      const gate = policy.gates.find(({ id }) => id === call.rule);
      const justified = limit ? limitMayStop(limit, call, step) : gate && gateMayStop(gate, call, step);
      assert.ok(justified, `${call.rule} stopped a call to ${call.name} that fits`);
      met();
    }
  }),
);

promise("real spend never passes the bound", async (drawn, steps, met) => {
  const { policy, admitted } = await play(drawn, steps);
  const sent = admitted.filter(({ unsent }) => !unsent);
  const groups = (keyOf) => [...new Set(sent.map(keyOf))].map((key) => sent.filter((call) => keyOf(call) === key));
  const sessions = groups((call) => ownerOf("session", call));
  const bound = boundOf(policy, Math.max(1, sessions.length));
  const month = (call) => periodOf("month", bound.timezone, call.atMs);
  const within = (name, calls, worst) => {
    const spent = sum(calls, ({ billed }) => billed);
    assert.ok(spent <= worst.nanodollars, `${name} spent ${spent} of ${worst.nanodollars}`);
    assert.ok(calls.length <= worst.calls, `${name} made ${calls.length} calls of ${worst.calls}`);
    if (spent > 0 && spent === worst.nanodollars) met();
  };
  for (const calls of sessions) within("a session", calls, bound.session);
  within("all sessions", sent, bound.total);
  for (const calls of groups(month)) within("a month", calls, bound.gatewayMonth);
  for (const calls of groups((call) => `${call.tenant} ${month(call)}`)) {
    within("a tenant's month", calls, bound.tenantMonth);
    within("its own month", calls, bound.tenantMonths.get(calls[0].tenant) ?? bound.tenantMonths.get(undefined));
  }
});

test("a caller who keeps trying gets 95% of a sliding window, and no more than all of it", async () => {
  const WINDOWS = 6;
  const TRIES_PER_WINDOW = 100;
  const sliding = fc.record({
    per: fc.constantFrom("session", "tenant", "global"),
    unit: fc.constantFrom("calls", "usd"),
    calls: fc.integer({ min: 1, max: 12 }),
    windowMs: fc.oneof(fc.integer({ min: 200, max: 120_000 }), fc.constantFrom(1000, 3_600_000, 30 * 86_400_000)),
    startMs: fc.integer({ min: Date.UTC(2027, 0, 1), max: Date.UTC(2028, 0, 1) }),
  });
  await fc.assert(
    fc.asyncProperty(sliding, async ({ per, unit, calls, windowMs, startMs }) => {
      const limits = [{ per, [unit]: unit === "usd" ? calls / 100 : calls, window: `${windowMs}ms` }];
      const upstreams = { web: { url: "http://127.0.0.1:9", tool: "web.search", cost_usd: 0.01 } };
      const world = await openWorld({ gateway: { upstreams, limits } }, startMs);
      const times = [];
      for (let tick = 0; tick < WINDOWS * TRIES_PER_WINDOW; tick++) {
        world.clock.nowMs = startMs + Math.floor((tick * windowMs) / TRIES_PER_WINDOW);
        const search = { upstream: "web", name: "web.search", tenant: "acme", session: "s", gateway: tick % 2 };
        while (times.length <= calls * WINDOWS && (await world.call(search)).inFlight) times.push(world.clock.nowMs);
      }
      await world.close();
      assert.equal(times.length, calls * WINDOWS);
      // A full rate would send each call one window after the call that is a limit's worth before it.
      for (const [i, atMs] of times.slice(calls).entries()) {
        const share = windowMs / (atMs - times[i]);
        assert.ok(share >= 0.95 && share <= 1, `the caller got ${share} of the window`);
      }
    }),
    { seed, numRuns: Math.ceil(numRuns / 10) },
  );
});

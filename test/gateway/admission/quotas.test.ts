import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { call, inTurn, manualClock, statuses, waitingCalls } from "../../support/calls.ts";
import { gateway } from "../../support/gateway.ts";
import { needsRedis, redis } from "../../support/redis.ts";
import { until } from "../../support/until.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { heldReplies, policy, setUp } from "./support.ts";

const CALLS = 40;
const WINDOW_MS = 1000;
const STEP_MS = WINDOW_MS / CALLS;
const tenants = { heavy: { weight: 3 }, light: { weight: 1 } };

/**
 * Gateways under a quota, on a clock that `run` moves on by one of the quota's intervals at a time. It waits for
 * what each step allows to be sent, so the figures don't depend on the speed of the machine.
 */
async function underQuota(t, count, store) {
  const clock = manualClock();
  const arrivals = [];
  const api = await upstream(t, ({ headers }, res) => {
    arrivals.push({ atMs: clock.nowMs, tenant: headers["x-tenant-id"], session: headers["x-session-id"] });
    sendJson(res, {});
  });
  const config = policy(api.url, { tenants, api: { quota: { calls: CALLS, window: "1s", max_wait: "10m" } } });
  const fleet = await Promise.all(Array.from({ length: count }, () => gateway(t, { config, clock, store })));
  let stopped = false;
  t.after(() => {
    stopped = true;
  });
  return {
    fleet,
    arrivals,
    async flood(to, tenant, width, session = "s") {
      const before = waitingCalls(to);
      for (let i = 0; i < width; i++) {
        void (async () => {
          while (!stopped) await call(to, "/api/search", { tenant, session });
        })().catch(() => {});
      }
      await until(() => waitingCalls(to) === before + width);
    },
    async run(steps, done = () => false) {
      const start = arrivals.length;
      for (let i = 0; i < steps && !done(); i++) {
        const seen = arrivals.length;
        clock.nowMs += STEP_MS;
        // Pacing leaves about one step in fifteen empty, and only a wait can tell such a step from a slow one.
        // Each wait takes in a trip to the store, so that it stretches when the store is kept off the processor.
        for (let waits = 0; arrivals.length === seen && waits < 40; waits++) {
          await Promise.all([sleep(5), ...fleet.map(({ runtime }) => runtime.store.read("any"))]);
        }
        await until(() => fleet.every((one) => one.runtime.state().inFlight === waitingCalls(one)));
      }
      return arrivals.slice(start);
    },
  };
}

function assertUsedAndKept(sent, arrivals, steps) {
  assert.ok(sent.length >= 0.9 * steps, `${sent.length} calls in ${steps} intervals`);
  for (let i = CALLS; i < arrivals.length; i++) assert.ok(arrivals[i].atMs - arrivals[i - CALLS].atMs >= WINDOW_MS);
}

const share = (sent, key, name) => sent.filter((arrival) => arrival[key] === name).length / sent.length;

const deployments = {
  "one gateway": [{}, (t) => underQuota(t, 1, "memory")],
  "two gateways on Redis": [needsRedis, async (t) => underQuota(t, 2, (await redis(t)).url)],
};

for (const [name, [options, start]] of Object.entries(deployments)) {
  describe(`a quota on ${name}`, { ...options, concurrency: true }, () => {
    test("tenants weighted 3 to 1 get 75% and 25%, though the lighter sends four times as much", async (t) => {
      const { fleet, arrivals, flood, run } = await start(t);
      await flood(fleet.at(-1), "light", 40);
      await flood(fleet[0], "heavy", 10);
      const sent = await run(120);
      assert.ok(Math.abs(share(sent, "tenant", "heavy") - 0.75) <= 0.05, `${share(sent, "tenant", "heavy")}`);
      assertUsedAndKept(sent, arrivals, 120);
    });

    test("a tenant gains nothing by flooding every gateway", async (t) => {
      const { fleet, flood, run } = await start(t);
      for (const one of fleet) await flood(one, "light", 10);
      await flood(fleet[0], "heavy", 10);
      await run(10);
      const sent = await run(120);
      assert.ok(Math.abs(share(sent, "tenant", "heavy") - 0.75) <= 0.05, `${share(sent, "tenant", "heavy")}`);
    });

    test("a tenant alone gets the quota, shared evenly between its sessions", async (t) => {
      const { fleet, arrivals, flood, run } = await start(t);
      await flood(fleet[0], "light", 30, "greedy");
      await flood(fleet[0], "light", 3, "modest");
      const sent = await run(100);
      assertUsedAndKept(sent, arrivals, 100);
      assert.ok(Math.abs(share(sent, "session", "modest") - 0.5) <= 0.05);
    });

    test("a quiet tenant's call goes ahead of a flood", async (t) => {
      const { fleet, arrivals, flood, run } = await start(t);
      await flood(fleet[0], "heavy", 50);
      await run(20);
      const quiet = fleet.at(-1);
      const reply = call(quiet, "/api/search", { tenant: "quiet" });
      await until(() => quiet.runtime.state().waiting.some(({ tenant }) => tenant === "quiet"));
      const isQuiet = ({ tenant }) => tenant === "quiet";
      const ahead = (await run(60, () => arrivals.some(isQuiet))).findLastIndex(isQuiet);
      assert.ok(arrivals.some(isQuiet) && ahead <= 5, `${ahead} of the 50 waiting calls went first`);
      assert.equal((await reply).status, 200);
    });
  });
}

test("at its deadline a waiting call gets its cached reply, or a refusal with Retry-After", async (t) => {
  const { respond, release, held } = heldReplies();
  const settings = { search: { cache: true }, api: { quota: { concurrent: 1, max_wait: "50ms" } } };
  const { running, api } = await setUp(t, settings, { respond });
  for (const query of ["known", "slow"]) {
    const reply = call(running, `/api/search?query=${query}`);
    await until(() => held.length === 1);
    if (query === "known") await Promise.all([release(), reply]);
    reply.catch(() => {});
  }
  assert.equal((await call(running, "/api/search?query=known")).json.spendgate.cached, true);
  const refused = await call(running, "/api/search?query=new");
  assert.deepEqual(
    [refused.status, refused.headers["retry-after"], refused.json.spendgate.available],
    [429, "1", ["known"]],
  );
  assert.equal(api.seen.length, 2);
});

test("a call that can't be served within max_wait is refused at once, and told when it can be", async (t) => {
  const clock = manualClock();
  const { running } = await setUp(t, { api: { quota: { calls: 1, window: "1m" } } }, { clock });
  const replies = await inTurn(2, () => call(running, "/api/search"));
  assert.deepEqual(statuses(replies), [200, 429]);
  clock.nowMs += Number(replies[1].headers["retry-after"]) * 1000;
  assert.equal((await call(running, "/api/search")).status, 200);
});

test("a full queue sheds the tenant with most waiting", async (t) => {
  const { respond, held } = heldReplies();
  const { running } = await setUp(t, { max_queue: 3, api: { quota: { concurrent: 1, max_wait: "1m" } } }, { respond });
  const answered = [];
  const send = (tenant) =>
    call(running, "/api/search", { tenant }).then(
      ({ json }) => answered.push([tenant, json.spendgate.hook]),
      () => {},
    );
  for (let i = 0; i < 4; i++) void send("flood");
  await until(() => held.length === 1 && waitingCalls(running) === 3);
  void send("quiet");
  await until(() => answered.length === 1);
  assert.deepEqual(answered, [["flood", "max_queue"]]);
  assert.deepEqual(
    running.runtime.state().waiting.map(({ tenant, calls }) => [tenant, calls]),
    [
      ["flood", 2],
      ["quiet", 1],
    ],
  );
});

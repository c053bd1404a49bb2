import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { request } from "undici";
import { sessionRow } from "../../policies/rows.ts";
import { open } from "../stores/redis/stores.ts";
import { gateway, policyFile } from "../support/gateway.ts";
import { serve } from "../support/process.ts";
import { lossyNetwork, needsRedis, redis, sentinel } from "../support/redis.ts";
import { until } from "../support/until.ts";
import { sendJson, upstream } from "../support/upstream.ts";
import { countOf, gateways, metric, search, searchPolicy, storeIsUp } from "./fleet.ts";

const SLOTS = 6;
const CAP = 10;

/**
 * Twelve agents, each of which runs one session into its cap and then starts another, call two gateways while
 * `fault(answered)` happens. `answered(status)` waits for 30 more replies with that status. Afterwards every slot
 * must be free.
 */
async function underLoad(t, store, fault) {
  let parked;
  const api = await upstream(t, (_, res) => (parked ? parked.push(res) : setTimeout(() => sendJson(res, {}), 2)));
  const limits = [
    { id: "cap", per: "session", calls: CAP },
    { id: "slots", per: "global", concurrent: SLOTS },
  ];
  const fleet = await gateways(t, 2, { config: searchPolicy(api.url, { limits }), store });
  const replies = [];
  let running = true;
  const agent = async (_, id) => {
    for (let [call, round] = [0, 0]; running; call++) {
      const reply = await search(fleet[call % 2], `${id}-${round}`);
      replies.push(reply);
      if (reply.body.spendgate?.hook === "cap") round++;
    }
  };
  const answered = (status) => {
    const target = countOf(replies, status) + 30;
    return until(() => countOf(replies, status) >= target, `more replies with status ${status}`);
  };
  const agents = Promise.all(Array.from({ length: 12 }, agent));
  try {
    await answered(200);
    await fault(answered);
    await storeIsUp(fleet);
    await answered(200);
  } finally {
    running = false;
    await agents;
  }
  assert.deepEqual(
    replies.filter(({ status }) => ![200, 429, 503].includes(status)),
    [],
  );
  assert.equal(api.seen.length, countOf(replies, 200));

  parked = [];
  const fillSlot = (_, i) => until(async () => (await search(fleet[i % 2], `probe ${i}`)).status === 200);
  const probes = Promise.all(Array.from({ length: SLOTS }, fillSlot));
  await until(() => parked.length === SLOTS, "every slot was free");
  // With the default timeout, a busy machine can make one more outage.
  const oneTooMany = await until(() => search(fleet[0], "one too many").then(({ status }) => status !== 503 && status));
  assert.equal(oneTooMany, 429);
  for (const res of parked) sendJson(res, {});
  await probes;
  return { fleet, forwarded: forwardedBySession(api) };
}

function forwardedBySession(api) {
  const forwarded = new Map();
  for (const { url } of api.seen) {
    const session = decodeURIComponent(url.split("=")[1]);
    forwarded.set(session, (forwarded.get(session) ?? 0) + 1);
  }
  return forwarded;
}

/** Holds each session's count in Redis to what the upstream saw of it: equal, or with `lossy`, no greater. */
async function assertCharged(t, url, forwarded, { lossy = false } = {}) {
  const store = await open(t, url);
  for (const [session, calls] of forwarded) {
    const { calls: counted = 0, usd = 0 } = await store.read(sessionRow("default", session));
    assert.ok(lossy ? counted <= calls : counted === calls, `${session}: ${counted} counted, ${calls} forwarded`);
    assert.equal(usd, counted * 5_000_000);
    assert.ok(calls <= (lossy ? 2 * CAP : CAP), `${session} made ${calls} calls`);
  }
}

describe("a fleet under load", needsRedis, () => {
  test("counts exactly through a frozen Redis", async (t) => {
    const server = await redis(t);
    const { forwarded } = await underLoad(t, server.address, async (answered) => {
      server.freeze();
      await answered(503);
      server.thaw();
    });
    await assertCharged(t, server.url, forwarded);
  });

  test("counts exactly through a killed Redis that has an append-only file", async (t) => {
    const server = await redis(t, { config: { appendonly: "yes" } });
    const { forwarded } = await underLoad(t, server.url, async (answered) => {
      await server.kill();
      await answered(503);
      await server.restart();
    });
    await assertCharged(t, server.url, forwarded);
  });

  test("counts exactly through lost replies", async (t) => {
    const server = await redis(t);
    const network = await lossyNetwork(t, server);
    const { forwarded } = await underLoad(t, network.address, async (answered) => {
      network.lose("replies");
      await answered(503);
      network.heal();
    });
    await assertCharged(t, server.url, forwarded);
  });

  test("starts its counts again, and says so, when Redis restarts empty", async (t) => {
    const server = await redis(t);
    const { fleet, forwarded } = await underLoad(t, server.url, () => server.restart());
    for (const one of fleet) assert.equal(await metric(one, "spendgate_store_resets_total"), 1);
    await assertCharged(t, server.url, forwarded, { lossy: true });
  });

  test("charges nothing twice through a failover", async (t) => {
    const { url, primary, failOver } = await sentinel(t);
    const { forwarded } = await underLoad(t, url, async (answered) => {
      await failOver();
      await primary.kill();
      await answered(200);
    });
    await assertCharged(t, url, forwarded, { lossy: true });
  });
});

describe("a gateway without its Redis", needsRedis, () => {
  const limits = [{ id: "cap", per: "session", calls: 2 }];

  test("answers while Redis is silent, stays ready, and then limits as before", async (t) => {
    const [server, api] = [await redis(t), await upstream(t)];
    const one = await gateway(t, { config: searchPolicy(api.url, { limits }), store: server.address });
    await until(async () => (await search(one, "a")).status === 200);
    server.freeze();
    const { status, body } = await search(one, "a");
    assert.deepEqual([status, body.spendgate.status], [503, "service_unavailable"]);
    const ready = await request(`${one.adminUrl}/readyz`);
    await ready.body.dump();
    assert.equal(ready.statusCode, 200);
    server.thaw();
    await until(async () => (await search(one, "a")).status === 429);
    assert.equal(api.seen.length, 2);
  });

  for (const fault of ["kill", "freeze"]) {
    test(`after a ${fault} still answers with the replies that it stored, to their own session`, async (t) => {
      const [server, api] = [await redis(t), await upstream(t)];
      const config = searchPolicy(api.url, { limits }, { tool: { cache: true } });
      const one = await gateway(t, { config, store: server.address });
      await until(async () => (await search(one, "a", "known")).status === 200);
      await server[fault]();
      const { status, body } = await search(one, "a", "known");
      assert.deepEqual([status, body.n, body.spendgate.cached], [200, 1, true]);
      assert.equal((await search(one, "a", "new")).status, 503);
      assert.equal((await search(one, "b", "known")).status, 503);
      assert.equal(api.seen.length, 1);
    });
  }

  for (const [mode, status, forwarded] of [
    [undefined, 503, 0],
    ["allow", 200, 3],
  ]) {
    test(`${mode ? "forwards if told to" : "refuses by default"}`, async (t) => {
      const [server, api] = [await redis(t), await upstream(t)];
      const config = searchPolicy(api.url, { limits, on_store_failure: mode });
      const one = await gateway(t, { config, store: server.url });
      await server.kill();
      for (let i = 0; i < 3; i++) assert.equal((await search(one, "a")).status, status);
      assert.equal(api.seen.length, forwarded);
    });
  }
});

test("the slots of a killed gateway come free when its leases end", needsRedis, async (t) => {
  const server = await redis(t);
  const api = await upstream(t, ({ n }, res) => n > 2 && sendJson(res, {}));
  const config = searchPolicy(api.url, { limits: [{ id: "slots", per: "global", concurrent: 2 }] });
  const doomed = await serve(t, [policyFile(t, config), "--store", `${server.url}&lease=3s`]);
  const survivor = await gateway(t, { config, store: `${server.url}&lease=3s` });
  const held = Promise.allSettled([search(doomed, "a"), search(doomed, "b")]);
  await until(() => api.seen.length === 2);
  assert.equal((await search(survivor, "c")).status, 429);
  await doomed.kill();
  await held;
  await until(async () => (await search(survivor, "c")).status === 200);
  const store = await open(t, server.url);
  assert.equal((await store.read(sessionRow("default", "a"))).calls, 1);
});

test("a gateway killed under load loses no count, passes no cap and keeps no slot", needsRedis, async (t) => {
  const server = await redis(t);
  let parked;
  const api = await upstream(t, (_, res) => (parked ? parked.push(res) : sendJson(res, {})));
  const limits = [
    { id: "cap", per: "session", calls: CAP },
    { id: "slots", per: "global", concurrent: SLOTS },
  ];
  const [config, store] = [searchPolicy(api.url, { limits }), `${server.url}&lease=3s`];
  const doomed = await serve(t, [policyFile(t, config), "--store", store]);
  const survivor = await gateway(t, { config, store });
  const sessions = new Set();
  const runIntoCap = async (one, session) => {
    sessions.add(session);
    while ((await search(one, session)).body.spendgate?.hook !== "cap");
  };
  const agent = async (_, id) => {
    for (let round = 0; ; round++) await runIntoCap(doomed, `${id}-${round}`);
  };
  const agents = Promise.allSettled(Array.from({ length: 12 }, agent));
  await until(() => api.seen.length >= 200);
  parked = [];
  await until(() => parked.length === SLOTS, "the doomed gateway held every slot");
  assert.equal((await search(survivor, "early")).status, 429);
  await doomed.kill();
  await agents;

  parked = [];
  const fillSlot = (_, i) => until(async () => (await search(survivor, `probe-${i}`)).status === 200);
  const probes = Promise.all(Array.from({ length: SLOTS }, fillSlot));
  await until(() => parked.length === SLOTS, "every slot came free");
  assert.equal((await search(survivor, "late")).status, 429);
  for (const res of parked) sendJson(res, {});
  parked = undefined;
  await probes;

  for (const session of [...sessions]) await runIntoCap(survivor, session);
  const forwarded = forwardedBySession(api);
  for (const session of sessions) assert.equal(forwarded.get(session), CAP);
  await assertCharged(t, server.url, forwarded);
});

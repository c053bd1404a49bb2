import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { MAX_WAITING_SETTLEMENTS } from "../../../gateway/stores/redis/outbox.ts";
import { StoreUnavailable } from "../../../gateway/stores/store.ts";
import { cluster, lossyNetwork, needsRedis, PATIENT, redis, replicated, sentinel } from "../../support/redis.ts";
import { until } from "../../support/until.ts";
import { add, fieldsOf, manualClock, row, set, settlement, txn, within } from "../transactions.ts";
import { admission, down, fieldsWhenUp, open, reply, settling, up } from "./stores.ts";

/** With the default timeout, a busy machine can fail a commit before the test's own outage begins. */
const commitWhenUp = (store, one) => until(() => store.commit(one).catch(() => false));

/** A store behind a network that can fail, and another that sees Redis directly. */
async function behindNetwork(t, options = PATIENT) {
  const server = await redis(t);
  const network = await lossyNetwork(t, server);
  return {
    network,
    store: await open(t, `${network.address}?${options}`),
    // A gateway dismisses no other until a quarter of its own lease has passed.
    witness: await open(t, `${server.url}&lease=1h`),
    dismissTheSilent: () => open(t, `${server.url}&lease=500ms`),
  };
}

describe("a Redis store in an outage", needsRedis, () => {
  test("a commit whose reply is lost is taken back, whatever it wrote", async (t) => {
    const { network, store, witness } = await behindNetwork(t);
    const append = (line) => ({ op: "append", field: "recent", line, keep: 9 });
    await store.commit(txn([row("x", [add("calls", 5), set("messages", "hello"), append("a")])]));
    const writes = [
      set("messages", ""),
      set("blocked", 1),
      append("b"),
      { op: "slide", field: "window", amount: 2, windowMs: 3_600_000 },
      { op: "accrue", field: "month", amount: 2, untilMs: store.nowMs() + 3_600_000 },
      { op: "advance", field: "pace", floor: 0, amount: 0.5 },
    ];
    network.lose("replies", "recent");
    const refused = txn([row("x", [add("calls", 100), set("other", 1)], { guards: [within("calls", 0, 0)] })]);
    const lost = Promise.allSettled([refused, txn([row("x", writes)]), admission()].map((one) => store.commit(one)));
    await until(async () => (await witness.read("x")).slots === 1);
    network.heal();
    for (const { reason } of await lost) assert.ok(reason instanceof StoreUnavailable);
    const untouched = { calls: 5, messages: "hello", recent: "a" };
    assert.deepEqual(await fieldsWhenUp(store, "x"), untouched);
    await store.close();
    assert.deepEqual(await fieldsOf(witness, "x"), untouched);
  });

  test("a commit that reaches Redis after it was given up never applies", async (t) => {
    const { network, store, witness } = await behindNetwork(t, "");
    await commitWhenUp(store, txn([row("x", [add("calls")])]));
    network.lose("requests", "slots");
    await assert.rejects(store.commit(admission()), /no answer within/);
    network.heal();
    await up(store);
    await network.deliverLate();
    assert.deepEqual(await fieldsOf(witness, "x"), { calls: 1 });
  });

  for (const direction of ["requests", "replies"]) {
    test(`a settlement applies once when ${direction} are lost`, async (t) => {
      const { network, store } = await behindNetwork(t, "");
      const { lease } = await commitWhenUp(store, admission());
      network.lose(direction, "slots");
      await assert.rejects(store.commit(settling(lease)), StoreUnavailable);
      await assert.rejects(store.commit(settlement([row("x", [add("used", 100)])])), StoreUnavailable);
      network.heal();
      await up(store);
      await network.deliverLate();
      assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 103 });
    });
  }

  test("counts are exact however often the connection is cut", async (t) => {
    const { network, store, witness } = await behindNetwork(t, PATIENT);
    let [admitted, cuts] = [0, 0];
    const caller = async () => {
      while (cuts < 25) {
        const commit = await store.commit(admission()).catch(() => up(store));
        if (!commit.ok) continue;
        admitted++;
        await store.commit(settling(commit.lease)).catch(() => {});
      }
    };
    const callers = Promise.all(Array.from({ length: 20 }, caller));
    for (; cuts < 25; cuts++) {
      const target = admitted + 30;
      await until(() => admitted >= target);
      network.lose(cuts % 2 ? "replies" : "requests");
      await witness.read("x");
      network.heal();
    }
    await callers;
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: admitted, used: 3 * admitted });
  });

  test("a frozen Redis fails commits, reads and figures, and the cache misses, until it thaws", async (t) => {
    const server = await redis(t);
    const store = await open(t, server.address);
    server.freeze();
    const asked = [store.commit(admission()), store.read("x"), store.concentration()];
    const cached = [store.replies.get("shelf", "key"), store.replies.labels("shelf", 1)];
    for (const { reason } of await Promise.allSettled(asked)) assert.ok(reason instanceof StoreUnavailable);
    assert.deepEqual(await Promise.all(cached), [undefined, []]);
    const atOnce = await Promise.race([store.commit(admission()).catch((error) => error), new Promise(setImmediate)]);
    assert.ok(atOnce instanceof StoreUnavailable);
    assert.equal(store.health().up, false);
    server.thaw();
    assert.deepEqual(await fieldsWhenUp(store, "x"), {});
    assert.equal(store.health().resets, 0);
  });

  test("the latest replies answer for a lost Redis, until they are replaced, expire or make room", async (t) => {
    const [server, clock] = [await redis(t), manualClock()];
    const store = await open(t, server.url, { clock, cacheBytes: 100_000 });
    const put = (key, body, ttlMs = 60_000) => store.replies.put("shelf", key, `label of ${key}`, reply(body), ttlMs);
    const get = (key) => store.replies.get("shelf", key);
    const texts = (...keys) => Promise.all(keys.map(async (key) => (await get(key))?.body.toString()));
    for (const key of ["kept", "replaced", "outgrown"]) put(key, "old");
    put("brief", "old", 1000);
    await server.kill();
    await down(store);
    assert.deepEqual(await texts("kept", "replaced", "outgrown", "brief"), ["old", "old", "old", "old"]);
    assert.equal(await store.replies.get("another shelf", "kept"), undefined);
    put("replaced", "new");
    put("outgrown", "x".repeat(100_000));
    clock.advance(1000);
    assert.deepEqual(await texts("kept", "replaced", "outgrown", "brief"), ["old", "new", undefined, undefined]);
    const inHand = await get("kept");
    for (let i = 0; i < 300; i++) put(`${i}`, `${i}`.padEnd(1000));
    assert.deepEqual(await texts("kept", "0", "299"), [undefined, undefined, "299".padEnd(1000)]);
    assert.deepEqual(inHand, reply("old"));
  });

  test("a reply too large to stand by hides the one that it replaces", async (t) => {
    const server = await redis(t);
    const store = await open(t, server.url, { cacheBytes: 128 << 20 });
    await server.kill();
    await down(store);
    for (const key of ["kept", "replaced"]) store.replies.put("shelf", key, "", reply("old"), 600_000);
    store.replies.put("shelf", "replaced", "", reply(Buffer.alloc(9 << 20)), 600_000);
    assert.equal(await store.replies.get("shelf", "replaced"), undefined);
    assert.deepEqual(await store.replies.get("shelf", "kept"), reply("old"));
  });

  test("a Redis that comes back empty is noticed, and calls in flight take their slots again", async (t) => {
    const server = await redis(t);
    const stores = [await open(t, server.url), await open(t, server.url)];
    await stores[0].commit(txn([row("y", [add("calls")])]));
    const { lease } = await stores[0].commit(admission());
    await server.restart();
    for (const store of stores) await until(() => store.health().resets === 1 && store.health().up);
    assert.match(stores[0].logged.join(), /came back empty/);
    assert.equal(stores[0].peek("y").calls, undefined);
    assert.deepEqual(await fieldsOf(stores[0], "x"), { calls: 1, slots: 1, held: 10 });
    await stores[0].commit(settling(lease));
    assert.deepEqual(await fieldsOf(stores[1], "x"), { calls: 1, used: 3 });
  });

  test("a Redis that restarts from its append-only file has lost nothing", async (t) => {
    const server = await redis(t, { config: { appendonly: "yes" } });
    const store = await open(t, server.url);
    const { lease } = await store.commit(admission());
    await server.kill();
    await assert.rejects(store.commit(settling(lease)), StoreUnavailable);
    await server.restart();
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
    assert.equal(store.health().resets, 0);
  });

  test("flushed scripts and flushed keys fail no commit", async (t) => {
    const server = await redis(t);
    const store = await open(t, server.url);
    const count = async () => (await store.commit(txn([row("x", [add("n")], { reads: ["n"] })]))).before;
    await count();
    await server.call("script", "flush");
    assert.deepEqual(await count(), [1]);
    await server.call("flushall");
    assert.deepEqual(await count(), [0]);
    assert.equal(store.health().resets, 1);
  });

  test("a full Redis applies no part of a commit, and gives up its cache", async (t) => {
    const server = await redis(t);
    const store = await open(t, server.url);
    const { lease } = await store.commit(admission());
    await store.commit(txn([row("s:a", [add("calls")])]));
    store.replies.put("shelf", "key", "", reply("body"), 60_000);
    assert.ok(await store.replies.get("shelf", "key"));
    await server.call("config", "set", "maxmemory", "1");
    const refused = [txn([row("s:a", [add("calls", -1)]), row("y", [add("n")])]), settling(lease)];
    for (const { reason } of await Promise.allSettled(refused.map((one) => store.commit(one)))) {
      assert.match(reason.message, /OOM/);
    }
    await until(async () => (await server.call("keys", "*:cache*")).length === 0);
    await server.call("config", "set", "maxmemory", "0");
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
    assert.deepEqual([await fieldsOf(store, "s:a"), await fieldsOf(store, "y")], [{ calls: 1 }, {}]);
  });

  test("a primary that was made a replica is out of use until it is a primary again", async (t) => {
    const [server, other] = [await redis(t), await redis(t)];
    const store = await open(t, server.url);
    await store.commit(txn([row("x", [add("calls")])]));
    other.freeze();
    await server.call("replicaof", "127.0.0.1", other.port);
    await assert.rejects(store.commit(admission()), /READONLY/);
    await server.call("replicaof", "no", "one");
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1 });
  });

  test("a Sentinel failover keeps counts and leases", async (t) => {
    const { url, primary, replica, failOver } = await sentinel(t);
    const store = await open(t, url);
    const { lease } = await store.commit(admission());
    await replicated(primary, replica);
    await failOver();
    await primary.kill();
    await store.commit(settling(lease)).catch(() => {});
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
  });

  test("a Cluster failover keeps counts and leases", async (t) => {
    const { url, addReplica } = await cluster(t);
    const { primary, replica } = await addReplica("{spendgate}");
    await assert.rejects(open(t, replica.url), /is part of a cluster: use redis\+cluster:/);
    const store = await open(t, url);
    const { lease } = await store.commit(admission());
    await replicated(primary, replica);
    await primary.kill();
    await replica.call("cluster", "failover", "takeover");
    await store.commit(settling(lease)).catch(() => {});
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
  });

  test("no commit applies while the Cluster slot is half moved, and counts and leases follow it", async (t) => {
    const [from, to] = await Promise.all([0, 1].map(() => redis(t, { config: { "cluster-enabled": "yes" } })));
    const [, bus] = await from.call("config", "get", "cluster-port");
    await from.call("cluster", "addslotsrange", 0, 16383);
    await to.call("cluster", "meet", "127.0.0.1", from.port, bus);
    for (const node of [from, to]) {
      await until(async () => /cluster_state:ok.*cluster_known_nodes:2/s.test(await node.call("cluster", "info")));
    }
    const [fromId, toId] = [await from.call("cluster", "myid"), await to.call("cluster", "myid")];
    const slot = await from.call("cluster", "keyslot", "{spendgate}");
    const store = await open(t, `redis+cluster://127.0.0.1:${from.port}?${PATIENT}`);
    const { lease } = await store.commit(admission());
    await to.call("cluster", "setslot", slot, "importing", fromId);
    await until(() => from.call("cluster", "setslot", slot, "migrating", toId).catch(() => false));
    const move = (...keys) => from.call("migrate", "127.0.0.1", to.port, "", 0, 60_000, "keys", ...keys);
    await move("{spendgate}:row:x");
    await assert.rejects(store.commit(admission()), /TRYAGAIN/);
    await move(...(await from.call("cluster", "getkeysinslot", slot, 100)));
    await assert.rejects(store.commit(settling(lease)), StoreUnavailable);
    for (const node of [to, from]) await node.call("cluster", "setslot", slot, "node", toId);
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
    assert.equal(store.health().resets, 0);
  });

  for (const [how, loseWrites] of Object.entries({
    "in a restart": (server) => server.restart(),
    "with no connection broken": (server) => server.call("debug", "reload", "nosave"),
  })) {
    test(`writes lost ${how} are noticed, and no slot leaks or goes missing`, async (t) => {
      const server = await redis(t, { config: { "enable-debug-command": "local" } });
      const store = await open(t, server.url);
      const settled = await store.commit(admission("settled"));
      await server.call("save");
      await store.commit(settling(settled.lease, "settled"));
      await store.commit(admission("in flight"));
      await loseWrites(server);
      assert.deepEqual(await fieldsWhenUp(store, "settled"), { calls: 1, used: 10 });
      assert.deepEqual(await fieldsOf(store, "in flight"), { calls: 1, slots: 1, held: 10 });
      assert.equal(store.health().resets, 1);
      assert.match(store.logged.join(), /lost its latest writes/);
    });
  }

  test("settlements that wait for Redis are bounded, but never those of leases", async (t) => {
    const server = await redis(t, { config: { appendonly: "yes" } });
    const store = await open(t, server.url);
    const { lease } = await store.commit(admission());
    await server.kill();
    await down(store);
    const one = settlement([row("y", [add("n")])]);
    for (let i = 0; i < MAX_WAITING_SETTLEMENTS + 7; i++) store.commit(one).catch(() => {});
    await store.commit(settling(lease)).catch(() => {});
    await server.restart();
    assert.deepEqual(await fieldsWhenUp(store, "y"), { n: MAX_WAITING_SETTLEMENTS });
    assert.deepEqual(await fieldsOf(store, "x"), { calls: 1, used: 3 });
    assert.match(store.logged.join(), /7 settlements were lost/);
  });

  test("a gateway that is cut off is charged its holds, and its late settlement replaces them", async (t) => {
    const { network, store, witness, dismissTheSilent } = await behindNetwork(t, `${PATIENT}&lease=500ms`);
    const { lease } = await store.commit(admission());
    network.lose("requests");
    await dismissTheSilent();
    await until(async () => (await witness.read("x")).used === 10);
    assert.deepEqual(await fieldsOf(witness, "x"), { calls: 1, used: 10 });
    network.heal();
    await store.commit(settling(lease)).catch(() => {});
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 1, used: 3 });
  });

  test("a gateway that was given up for dead still settles only once", async (t) => {
    const { network, store, witness, dismissTheSilent } = await behindNetwork(t, `${PATIENT}&lease=500ms`);
    const [first] = await Promise.all([store.commit(admission()), store.commit(admission())]);
    network.lose("replies", "slots");
    const settled = store.commit(settling(first.lease)).catch(() => {});
    await until(async () => (await witness.read("x")).used === 3);
    await dismissTheSilent();
    await until(async () => (await witness.read("x")).used === 13);
    network.heal();
    await settled;
    assert.deepEqual(await fieldsWhenUp(store, "x"), { calls: 2, used: 3, slots: 1, held: 10 });
  });
});

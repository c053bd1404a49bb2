import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { silentLog } from "../../../gateway/log.ts";
import { openMemoryStore } from "../../../gateway/stores/memory.ts";
import { LEDGER_TTL_MS } from "../../../policies/rows.ts";
import { amountOf, PINS } from "../../../policies/txn.ts";
import { needsRedis, redis } from "../../support/redis.ts";
import { until } from "../../support/until.ts";
import { add, fieldsOf, manualClock, row, set, txn, within } from "../transactions.ts";
import { admission, open, reply, settling } from "./stores.ts";

const manyFields = (count) => Array.from({ length: count }, (_, i) => add(`a field with a long name ${i}`, i + 1));

describe("Redis stores that share a server", needsRedis, () => {
  test("a conflict brings every guarded row, and no other", async (t) => {
    const { url } = await redis(t);
    const [one, other] = [await open(t, url), await open(t, url)];
    await one.commit(txn([row("a", [add("n", 1)]), row("b", [add("n", 2), ...manyFields(400)]), row("c", [add("n")])]));
    const stale = [row("a", [], { guards: [within("n", 0, 0)] }), row("b", [], { guards: [within("n", 0, 9)] })];
    assert.equal((await other.commit(txn([...stale, row("c", [add("n")])]))).row, "a");
    assert.deepEqual([other.peek("a").n, other.peek("b").n, other.peek("c").n], [1, 2, undefined]);
  });

  test("a row of many fields is read whole, and leaves nothing when emptied", async (t) => {
    const server = await redis(t);
    const store = await open(t, server.url);
    const writes = manyFields(9000);
    await store.commit(txn([row("big", writes)]));
    assert.deepEqual(await fieldsOf(store, "big"), Object.fromEntries(writes.map((w) => [w.field, w.amount])));
    const emptying = writes.map(({ field }) => set(field, 0));
    await store.commit(txn([row("big", emptying)]));
    assert.deepEqual(await server.call("keys", "*"), ["{spendgate}:meta"]);
  });

  test("random batches end as they do in the memory store", async (t) => {
    const clock = manualClock();
    const options = { log: silentLog, clock, maxSessions: 10, cacheBytes: 1000 };
    const [store, model] = [await open(t, (await redis(t)).url, options), openMemoryStore(options)];
    t.after(() => model.close());
    const [keys, numbers] = [["s:a", "s:{b}", "x"], fc.constantFrom("calls", "usd", PINS)];
    const amount = fc.integer({ min: -3, max: 3 });
    const op = (name, rest) => fc.record({ op: fc.constant(name), ...rest });
    const write = fc.oneof(
      op("add", { field: numbers, amount }),
      op("advance", { field: fc.constant("pace"), floor: fc.nat(9), amount: fc.constantFrom(0.1, -0.7) }),
      op("slide", { field: fc.constant("window"), amount, windowMs: fc.constant(1e9) }),
      op("set", { field: fc.constant("text"), value: fc.constantFrom("", "1", "long ".repeat(500)) }),
      op("append", {
        field: fc.constant("log"),
        line: fc.constantFrom("a", "b"),
        keep: fc.integer({ min: 1, max: 3 }),
      }),
    );
    const step = fc.record({
      key: fc.constantFrom(...keys),
      ttlMs: fc.constantFrom(0, 100, 300, Infinity),
      guards: fc.array(fc.record({ fields: fc.array(numbers), min: fc.nat(1), max: fc.nat(30) }), { maxLength: 1 }),
      reads: fc.subarray(["calls", "window", "text"]),
      writes: fc.array(write, { maxLength: 3 }),
    });
    const batches = fc.array(fc.uniqueArray(step, { selector: ({ key }) => key }), { maxLength: 6 });
    const view = async (one) => ({
      rows: await Promise.all(keys.map((key) => fieldsOf(one, key))),
      total: (await one.concentration()).units.usd.total,
    });
    for (const batch of fc.sample(batches, { seed: 5, numRuns: 400 })) {
      const commitAll = (one) => Promise.all(batch.map((rows) => one.commit(txn(rows))));
      assert.deepEqual(await commitAll(store), await commitAll(model));
      assert.deepEqual(await view(store), await view(model));
      clock.advance(70);
    }
  });

  test("the mirror follows a gateway's own commits, so a busy row causes no conflict", async (t) => {
    const store = await open(t, (await redis(t)).url);
    const slide = { op: "slide", field: "used", amount: 1, windowMs: 3_600_000 };
    const admit = () => store.commit(txn([row("hot", [slide], { guards: [within("used", 0, 999)] })]));
    assert.ok((await Promise.all(Array.from({ length: 1000 }, admit))).every(({ ok }) => ok));
    assert.equal(amountOf(store.peek("hot").used, store.nowMs()), 1000);
  });

  test("the clock is Redis's, however wrong this machine's is", async (t) => {
    const server = await redis(t);
    const realNow = Date.now;
    t.mock.method(Date, "now", () => realNow() - 86_400_000);
    const before = realNow();
    const store = await open(t, server.url);
    assert.ok(store.nowMs() >= before && store.nowMs() <= realNow());
  });

  test("a live gateway keeps its leases past their time, and closing applies them", async (t) => {
    const server = await redis(t);
    const [holder, other] = [await open(t, `${server.url}&lease=1s`), await open(t, `${server.url}&lease=1s`)];
    await holder.commit(admission());
    await other.commit(txn([row("timer", [add("n")], { ttlMs: 2000 })]));
    await until(async () => (await other.read("timer")).n === undefined);
    await until(async () => (await other.read("x")).slots === 1);
    await holder.close();
    assert.deepEqual(await fieldsOf(other, "x"), { calls: 1, used: 10 });
  });

  test("after traffic and idleness only the ledger and the format remain", async (t) => {
    const server = await redis(t);
    const store = await open(t, `${server.url}&lease=500ms`);
    for (let i = 0; i < 300; i++) {
      const writes = [add("calls"), add("usd", i), ...manyFields(i === 0 ? 200 : 0)];
      const rows = [`s:${i}`, `l:${i}`].map((key) => row(key, writes, { ttlMs: 200 }));
      void store.commit(txn([...rows, row("d:today", [add("n")], { ttlMs: LEDGER_TTL_MS })]));
      store.replies.put(`shelf ${i}`, "key", "label", reply("body"), 200);
    }
    const { lease } = await store.commit(admission("s:0"));
    await store.commit({ ...settling(lease, "s:0"), rows: [row("s:0", [], { ttlMs: 200 })] });
    const left = ["{spendgate}:meta", "{spendgate}:row:d:today"];
    await until(async () => isDeepStrictEqual((await server.call("keys", "*")).sort(), left));
    await store.close();
    assert.deepEqual((await server.call("hkeys", "{spendgate}:meta")).sort(), ["format", "id", "sessions"]);
  });

  test("a reply cached by one is found by another, under no name that holds the query", async (t) => {
    const server = await redis(t);
    const [one, other] = [await open(t, server.url), await open(t, server.url)];
    one.replies.put("private shelf", "private query", "", reply("body"), 60_000);
    assert.equal((await until(() => other.replies.get("private shelf", "private query"))).body.toString(), "body");
    const names = [...(await server.call("keys", "*")), ...(await server.call("hkeys", "{spendgate}:cache:1"))];
    assert.doesNotMatch(names.join(), /private/);
  });

  test("a gateway's first put is not overtaken by a script that Redis already has", async (t) => {
    const store = await open(t, (await redis(t)).url);
    assert.deepEqual(await store.replies.labels("shelf", 10), []);
    store.replies.put("shelf", "key", "label", reply("body"), 60_000);
    assert.deepEqual(await store.replies.labels("shelf", 10), ["label"]);
  });

  test("cached bodies stay within their budget in Redis's own count", async (t) => {
    const server = await redis(t);
    const budget = 4 << 20;
    const store = await open(t, server.url, { cacheBytes: budget });
    for (let i = 0; i < 12_000; i++) {
      store.replies.put(`shelf ${i % 3000}`, `key ${i}`, `label ${i}`, reply("x".repeat(1000)), 600_000);
      if (i % 30 === 0) await store.read("x");
    }
    assert.ok(await store.replies.get("shelf 2999", "key 11999"));
    const sum =
      "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do n = n + redis.call('MEMORY', 'USAGE', key) end return n";
    const used = await server.call("eval", sum, 0);
    assert.ok(used > budget / 2 && used <= budget, `${used} bytes`);
  });

  test("a reply too large for the cache removes the one it would replace, and no other", async (t) => {
    const store = await open(t, (await redis(t)).url, { cacheBytes: 10_000 });
    for (const key of ["kept", "replaced"]) store.replies.put("shelf", key, key, reply("old"), 60_000);
    store.replies.put("shelf", "replaced", "replaced", reply("x".repeat(10_000)), 60_000);
    assert.equal(await store.replies.get("shelf", "replaced"), undefined);
    assert.deepEqual(await store.replies.labels("shelf", 10), ["kept"]);
  });
});

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import fc from "fast-check";
import { silentLog } from "../../gateway/log.ts";
import { amountOf, lapseMs, PINS } from "../../policies/txn.ts";
import { until } from "../support/until.ts";
import { assertNear, exactSpread } from "./exact-spread.ts";
import { add, fieldsOf, manualClock, row, set, settlement, txn, within } from "./transactions.ts";

const HOUR_MS = 3_600_000;

/** What every store must do. `open(t, options)` gives an empty store on `options.clock`, and closes it after `t`. */
export function conformance(name, open, testOptions = {}) {
  const check = (behaviour, body, sizes = {}) =>
    test(behaviour, testOptions, async (t) => {
      const clock = manualClock();
      const store = await open(t, { log: silentLog, clock, maxSessions: 10_000, cacheBytes: 1 << 20, ...sizes });
      const write = (key, writes, rest) => store.commit(txn([row(key, writes, rest)]));
      const amount = async (key, field) => amountOf((await store.read(key))[field], clock());
      await body({ store, clock, write, amount });
    });

  describe(`${name}: writes`, () => writes(check));
  describe(`${name}: guards`, () => guards(check));
  describe(`${name}: expiry`, () => expiry(check));
  describe(`${name}: leases and bounds`, () => leasesAndBounds(check));
  describe(`${name}: concentration`, () => concentration(check));
  describe(`${name}: replies`, () => replies(check));
}

const sessionsReach = (store, count) => until(async () => (await store.concentration()).sessions === count);

function writes(check) {
  check("an unknown row is empty, and the store is healthy", async ({ store, clock }) => {
    assert.deepEqual(await fieldsOf(store, "x"), {});
    assert.equal(store.peek("x").n, undefined);
    assert.equal(store.nowMs(), clock());
    const { up, errors, resets } = store.health();
    assert.deepEqual({ up, errors, resets }, { up: true, errors: 0, resets: 0 });
  });

  check("add sums in order and stops at 0", async ({ store, write }) => {
    await write("x", [add("n", 5), add("n", -2), add("m", 1), add("m", -7), add("m", 2), add("gone", -1)]);
    assert.deepEqual(await fieldsOf(store, "x"), { n: 3, m: 2 });
    assert.equal(store.peek("x").n, 3);
  });

  check("the largest whole amounts keep every digit", async ({ store, write }) => {
    await write("x", [add("n", Number.MAX_SAFE_INTEGER - 1)]);
    const { before } = await write("x", [add("n")], { reads: ["n"] });
    assert.deepEqual(before, [Number.MAX_SAFE_INTEGER - 1]);
    assert.deepEqual(await fieldsOf(store, "x"), { n: Number.MAX_SAFE_INTEGER });
  });

  check("advance raises to its floor, then adds, and keeps fractions", async ({ write, amount, clock }) => {
    await write("x", [{ op: "advance", field: "t", floor: clock(), amount: 1 / 3 }]);
    await write("x", [{ op: "advance", field: "t", floor: 5, amount: 0.25 }]);
    assert.equal(await amount("x", "t"), clock() + 1 / 3 + 0.25);
  });

  check("a slid amount stays for its whole window and then lapses", async ({ write, amount, clock }) => {
    const slide = (n) => write("x", [{ op: "slide", field: "w", amount: n, windowMs: 1000 }]);
    clock.advance(7);
    const firstLapseMs = lapseMs(1000, clock());
    await slide(2);
    await slide(1);
    clock.advance(500);
    await slide(10);
    clock.advance(firstLapseMs - clock() - 1);
    assert.equal(await amount("x", "w"), 13);
    clock.advance(1);
    assert.equal(await amount("x", "w"), 10);
    clock.advance(600);
    assert.equal(await amount("x", "w"), 0);
  });

  check("accruals stay sorted, merge, never go below 0 and ignore the past", async ({ store, write, clock }) => {
    const accrue = (inMs, amount) => ({ op: "accrue", field: "a", amount, untilMs: clock() + inMs });
    await write("x", [accrue(300, 3), accrue(100, 1), accrue(200, 2), accrue(100, 4), accrue(0, 50), accrue(-5, 50)]);
    await write("x", [accrue(200, -9), accrue(300, -1), accrue(400, -1)]);
    assert.deepEqual(await fieldsOf(store, "x"), { a: [clock() + 100, 5, clock() + 300, 2] });
  });

  check("set keeps text apart from numbers, and 0 or nothing removes", async ({ store, write }) => {
    await write("x", [set("text", "007"), set("n", 7), set("a", 1), set("b", "b"), set("list", "[1,2]")]);
    await write("x", [set("a", 0), set("b", "")]);
    assert.deepEqual(await fieldsOf(store, "x"), { text: "007", n: 7, list: "[1,2]" });
  });

  check("append keeps the last lines", async ({ store, write }) => {
    const append = (line) => ({ op: "append", field: "log", line, keep: 3 });
    await write("x", [append("1")]);
    assert.deepEqual(await fieldsOf(store, "x"), { log: "1" });
    await write("x", ["2", "3", "4", "5"].map(append));
    assert.deepEqual(await fieldsOf(store, "x"), { log: "3\n4\n5" });
  });

  check("keys, field names and values may be any text", async ({ store, write }) => {
    const texts = [
      "__proto__",
      "constructor",
      "toString",
      "a\tb",
      "{tag}",
      "é",
      "日本語 🙂",
      '"\\',
      "0",
      "x".repeat(500),
    ];
    for (const text of texts) {
      assert.deepEqual((await write(text, [set(text, text)], { reads: [text] })).before, [0]);
    }
    for (const text of texts) assert.deepEqual(Object.entries(await fieldsOf(store, text)), [[text, text]]);
  });

  check("a session may have many fields, which come and go", async ({ store, write }) => {
    const names = [...Array.from({ length: 200 }, (_, i) => `calls:${i}`), "__proto__"];
    for (const amount of [1, -1, 2]) await write("s:a", [set("started", 1), ...names.map((name) => add(name, amount))]);
    assert.deepEqual(
      await fieldsOf(store, "s:a"),
      Object.fromEntries([["started", 1], ...names.map((name) => [name, 2])]),
    );
  });

  check("reads report every row's fields as they stood before the writes", async ({ store, write, clock }) => {
    await write("x", [add("n", 4), set("s", "hi"), { op: "accrue", field: "a", amount: 6, untilMs: clock() + 9 }]);
    const commit = await store.commit(
      txn([row("x", [add("n"), set("s", "")], { reads: ["n", "s", "a"] }), row("y", [add("n")], { reads: ["n"] })]),
    );
    assert.deepEqual(commit, { ok: true, before: [4, "hi", 6, 0], lease: undefined });
  });
}

function guards(check) {
  check("a range includes both ends and sums its fields", async ({ write, clock }) => {
    await write("x", [add("n", 3), set("s", "9"), { op: "accrue", field: "a", amount: 2, untilMs: clock() + 10 }]);
    const holds = async (min, max) => (await write("x", [], { guards: [within(["n", "a", "s", "no"], min, max)] })).ok;
    assert.deepEqual(
      [await holds(5, 5), await holds(-Infinity, Infinity), await holds(6, Infinity), await holds(-Infinity, 4)],
      [true, true, false, false],
    );
    clock.advance(10);
    assert.equal(await holds(3, 3), true);
  });

  check("a text guard wants the exact text, and an absent field is empty", async ({ write }) => {
    await write("x", [set("s", "a")]);
    const holds = async (field, text) => (await write("x", [], { guards: [{ field, text }] })).ok;
    assert.deepEqual(
      [
        await holds("s", "a"),
        await holds("s", "A"),
        await holds("s", ""),
        await holds("no", ""),
        await holds("no", "a"),
      ],
      [true, false, false, true, false],
    );
  });

  check("a conflict names its row, changes nothing and refreshes the snapshot", async ({ store, write, clock }) => {
    await write("x", [add("n", 1)]);
    await write("y", [add("n", 2)]);
    const commit = await store.commit(
      txn([
        row("x", [add("n")], { guards: [within("n", 0, 9)], ttlMs: 5 }),
        row("y", [add("n")], { guards: [within("n", 0, 1)] }),
        row("z", [add("n")]),
      ]),
    );
    assert.deepEqual(commit, { ok: false, reason: "conflict", row: "y" });
    assert.deepEqual([store.peek("x").n, store.peek("y").n], [1, 2]);
    clock.advance(10);
    assert.deepEqual([await fieldsOf(store, "x"), await fieldsOf(store, "z")], [{ n: 1 }, {}]);
  });

  check("a transaction conflicts from its deadline on", async ({ store, clock, amount }) => {
    const timed = txn([row("x", [add("n")])], { expiresMs: clock() + 1 });
    assert.equal((await store.commit(timed)).ok, true);
    clock.advance(1);
    assert.equal((await store.commit(timed)).reason, "conflict");
    assert.equal(await amount("x", "n"), 1);
  });

  check("of 300 commits at once under a cap of 10, the first 10 pass", async ({ write, amount }) => {
    const commits = await Promise.all(
      Array.from({ length: 300 }, () => write("x", [add("n")], { guards: [within("n", 0, 9)], reads: ["n"] })),
    );
    assert.deepEqual(
      commits.map((commit) => commit.before?.[0]),
      commits.map((_, i) => (i < 10 ? i : undefined)),
    );
    assert.equal(await amount("x", "n"), 10);
  });

  check("commits succeed in the order they were made, writing or not", async ({ write }) => {
    const order = [];
    await Promise.all(
      Array.from({ length: 50 }, (_, i) => write("x", i % 3 === 1 ? [] : [add("n")]).then(() => order.push(i))),
    );
    assert.deepEqual(order, [...Array(50).keys()]);
  });
}

function expiry(check) {
  check("a row is gone at its expiry, and comes back empty", async ({ store, write, clock }) => {
    await write("x", [add("n", 5), add("old")], { ttlMs: HOUR_MS });
    clock.advance(HOUR_MS - 1);
    assert.deepEqual(await fieldsOf(store, "x"), { n: 5, old: 1 });
    clock.advance(1);
    assert.equal((await write("x", [add("n")], { guards: [within("n", 0, 0)] })).ok, true);
    clock.advance(100 * HOUR_MS);
    assert.deepEqual(await fieldsOf(store, "x"), { n: 1 });
  });

  check("a ttl moves the expiry either way, 0 leaves it and Infinity ends it", async ({ store, write, clock }) => {
    const keys = ["s:later", "s:sooner", "s:left", "s:never"];
    for (const key of keys) await write(key, [add("calls")], { ttlMs: 2 * HOUR_MS });
    await write("s:later", [], { ttlMs: 3 * HOUR_MS });
    await write("s:sooner", [], { ttlMs: HOUR_MS });
    await write("s:left", [add("calls")]);
    await write("s:never", [], { ttlMs: Infinity });
    for (const live of [["s:later", "s:left", "s:never"], ["s:later", "s:never"], ["s:never"]]) {
      clock.advance(HOUR_MS);
      await sessionsReach(store, live.length);
      for (const key of keys) assert.equal("calls" in (await fieldsOf(store, key)), live.includes(key), key);
    }
  });

  check("a row with no fields does not exist", async ({ store, write, clock }) => {
    await write("s:touched", [], { ttlMs: HOUR_MS });
    await write("s:emptied", [add("calls")], { ttlMs: HOUR_MS });
    await write("s:emptied", [add("calls", -1)]);
    await sessionsReach(store, 0);
    await write("s:emptied", [add("calls")]);
    clock.advance(2 * HOUR_MS);
    assert.deepEqual(await fieldsOf(store, "s:emptied"), { calls: 1 });
  });

  check("a pinned row outlives its expiry until it is unpinned", async ({ store, write, clock }) => {
    await write("s:pinned", [add("calls"), add(PINS)], { ttlMs: HOUR_MS });
    await write("s:other", [add("calls")], { ttlMs: HOUR_MS });
    clock.advance(2 * HOUR_MS);
    await sessionsReach(store, 1);
    assert.deepEqual(await fieldsOf(store, "s:pinned"), { calls: 1, [PINS]: 1 });
    await store.commit(settlement([row("s:pinned", [add(PINS, -1)], { ttlMs: HOUR_MS })]));
    assert.deepEqual(await fieldsOf(store, "s:pinned"), { calls: 1 });
    clock.advance(HOUR_MS);
    await sessionsReach(store, 0);
  });
}

function leasesAndBounds(check) {
  check("a settled lease leaves only the settlement's writes", async ({ store }) => {
    const lease = [{ key: "x", ttlMs: 0, writes: [add("held", -10), add("used", 10)] }];
    const hold = () => store.commit(txn([row("x", [add("held", 10)])], { lease }));
    const [first, second] = await Promise.all([hold(), hold()]);
    assert.equal(typeof first.lease, "number");
    assert.notEqual(first.lease, second.lease);
    assert.deepEqual(await fieldsOf(store, "x"), { held: 20 });
    const settled = await store.commit(
      settlement([row("x", [add("held", -10), add("used", 3)], { reads: ["held"] })], first.lease),
    );
    assert.deepEqual(settled, { ok: true, before: [20], lease: undefined });
    assert.deepEqual(await fieldsOf(store, "x"), { held: 10, used: 3 });
  });

  check(
    "a full store refuses new sessions and evicts none",
    async ({ store, write, clock }) => {
      await write("s:a", [add("calls")], { ttlMs: HOUR_MS });
      await write("s:b", [add("calls")]);
      const third = txn([row("ledger", [add("n")]), row("s:c", [add("calls")])]);
      assert.deepEqual(await store.commit(third), { ok: false, reason: "full" });
      assert.deepEqual(await fieldsOf(store, "ledger"), {});
      assert.equal((await write("s:a", [add("calls")])).ok, true);
      assert.equal((await write("s:c", [], { ttlMs: HOUR_MS })).ok, true);
      assert.equal((await write("other", [add("n")])).ok, true);
      clock.advance(HOUR_MS);
      await until(async () => (await store.commit(third)).ok);
      assert.deepEqual(await fieldsOf(store, "s:b"), { calls: 1 });
    },
    { maxSessions: 2 },
  );

  check(
    "a settlement passes a full store, and a resize makes room",
    async ({ store, write, amount }) => {
      await write("s:a", [add("calls")]);
      assert.equal((await store.commit(settlement([row("s:b", [add("usd", 7)])]))).ok, true);
      assert.equal(await amount("s:b", "usd"), 7);
      assert.equal((await write("s:c", [add("calls")])).reason, "full");
      store.resize({ maxSessions: 3, cacheBytes: 1 << 20 });
      assert.equal((await write("s:c", [add("calls")])).ok, true);
    },
    { maxSessions: 1 },
  );
}

function concentration(check) {
  check("no spend gives zeros, and a lone session is no runaway", async ({ store, write }) => {
    assert.equal((await store.concentration()).sessions, 0);
    await write("s:a", [add("calls", 1000)]);
    await write("not a session", [add("calls", 5), add("usd", 5)]);
    await sessionsReach(store, 1);
    const { calls, usd } = (await store.concentration()).units;
    assertNear(calls, { total: 1000, top1Share: 1, top10Share: 1, gini: 0, runaways: 0 });
    assertNear(usd, { total: 0, top1Share: 0, top10Share: 0, gini: 0, runaways: 0 });
    assert.deepEqual(await store.topSessions("usd", 10), []);
  });

  check("a runaway spent 10 times the others' mean, to the unit", async ({ store, write }) => {
    const spend = [...Array(98).fill(1000), 11_011, 11_033];
    await Promise.all(spend.map((usd, i) => write(`s:${i}`, [add("usd", usd)])));
    await sessionsReach(store, 100);
    assert.equal(exactSpread(spend).runaways, 1);
    assertNear((await store.concentration()).units.usd, exactSpread(spend));
  });

  check("the top sessions stay right as spend is taken back and leaders expire", async ({ store, write, clock }) => {
    await Promise.all(
      Array.from({ length: 400 }, (_, i) =>
        write(`s:${i}`, [add("usd", 5_000_000 + i)], { ttlMs: i < 100 ? 2 * HOUR_MS : HOUR_MS }),
      ),
    );
    const leaders = (...ids) => ids.map((i) => ({ key: `s:${i}`, amount: 5_000_000 + i }));
    assert.deepEqual(await store.topSessions("usd", 3), leaders(399, 398, 397));
    await write("s:399", [add("usd", -1000)]);
    assert.deepEqual(await store.topSessions("usd", 2), leaders(398, 397));
    clock.advance(HOUR_MS);
    await sessionsReach(store, 100);
    assert.deepEqual(await store.topSessions("usd", 3), leaders(99, 98, 97));
  });

  check("the figures are within 1% of brute force while sessions spend and expire", async ({ store, write, clock }) => {
    const size = (bits) =>
      fc.tuple(fc.integer({ min: 0, max: bits }), fc.nat(999)).map(([e, m]) => Math.floor(2 ** e * (m / 500)));
    const spend = fc.record({
      id: fc.nat(400),
      hours: fc.integer({ min: 1, max: 3 }),
      calls: size(6),
      tokens: fc.oneof(size(20), fc.integer({ min: -5000, max: 5000 })),
      usd: fc.oneof(
        { weight: 30, arbitrary: fc.integer({ min: 5_000_000, max: 5_100_000 }) },
        { weight: 1, arbitrary: size(36) },
      ),
    });
    const model = new Map();
    for (const round of fc.sample(fc.array(spend, { maxLength: 300, size: "max" }), { seed: 11, numRuns: 40 })) {
      const commits = round.map(({ id, hours, ...amounts }) => {
        const session = model.get(id) ?? { calls: 0, tokens: 0, usd: 0 };
        for (const unit in amounts) session[unit] = Math.max(0, session[unit] + amounts[unit]);
        model.set(id, { ...session, expiresMs: clock() + hours * HOUR_MS });
        const adds = Object.entries(amounts).map(([unit, amount]) => add(unit, amount));
        return write(`s:${id}`, [set("started", 1), ...adds], { ttlMs: hours * HOUR_MS });
      });
      await Promise.all(commits);
      clock.advance(HOUR_MS);
      for (const [id, { expiresMs }] of model) if (expiresMs <= clock()) model.delete(id);
      await sessionsReach(store, model.size);
      const { units } = await store.concentration();
      for (const unit in units) {
        const amounts = [...model.values()].map((session) => session[unit]).sort((a, b) => b - a);
        assertNear(units[unit], exactSpread(amounts));
        const top = await store.topSessions(unit, 10);
        assert.deepEqual(
          top.map(({ amount }) => amount),
          amounts.filter(Boolean).slice(0, 10),
        );
        for (const { key, amount } of top) assert.equal(model.get(Number(key.slice(2)))[unit], amount);
      }
    }
  });
}

function replies(check) {
  const reply = (body, headers = ["content-type", "text/plain"]) => ({
    status: 200,
    headers,
    body: Buffer.from(body),
    storedAtMs: 1234,
  });
  const text = async (store, shelf, key) => (await store.replies.get(shelf, key))?.body.toString();

  check("a reply comes back byte for byte, as it was when it was put", async ({ store }) => {
    const bytes = [...Array(256).keys()];
    const headers = ["x-name", "caf\xe9", "x-empty", "", "x-name", "a: b"];
    const given = { ...reply(bytes, [...headers]), status: 203 };
    store.replies.put("shelf", "key", "", given, HOUR_MS);
    given.body.fill(0);
    assert.deepEqual({ ...(await store.replies.get("shelf", "key")) }, { ...reply(bytes, headers), status: 203 });
    const pieces = ["in ", "", "pieces"].map((piece) => Buffer.from(piece));
    store.replies.put("shelf", "key", "", { ...reply(""), body: pieces }, HOUR_MS);
    assert.equal(await text(store, "shelf", "key"), "in pieces");
    store.replies.put("shelf", "key", "", reply("", []), HOUR_MS);
    assert.deepEqual({ ...(await store.replies.get("shelf", "key")) }, reply("", []));
  });

  check("no two shelves or keys share an entry", async ({ store }) => {
    const parts = [
      "",
      "a",
      "ab",
      "b",
      "a\t",
      "\tb",
      "a\n",
      "\0",
      "\ud800",
      "\ud801",
      "\ufffd",
      "\u0161",
      "k".repeat(3000),
    ];
    const pairs = parts.flatMap((shelf) => parts.map((key) => [shelf, key]));
    for (const [i, [shelf, key]] of pairs.entries()) store.replies.put(shelf, key, "", reply(`${i}`), HOUR_MS);
    for (const [i, [shelf, key]] of pairs.entries()) assert.equal(await text(store, shelf, key), `${i}`);
    assert.equal(await text(store, "a", "unknown"), undefined);
  });

  check("an entry and its label go at its ttl", async ({ store, clock }) => {
    store.replies.put("shelf", "brief", "brief", reply("1"), HOUR_MS);
    store.replies.put("shelf", "long", "long", reply("2"), 2 * HOUR_MS);
    assert.equal(await text(store, "shelf", "brief"), "1");
    clock.advance(HOUR_MS);
    assert.deepEqual([await text(store, "shelf", "brief"), await text(store, "shelf", "long")], [undefined, "2"]);
    assert.deepEqual(await store.replies.labels("shelf", 10), ["long"]);
  });

  check("labels are distinct, newest first and private to their shelf", async ({ store, clock }) => {
    for (const [key, label] of [
      ["1", "one"],
      ["2", "二"],
      ["3", ""],
      ["4", "four"],
      ["5", "four"],
      ["1", "uno"],
    ]) {
      store.replies.put("shelf", key, label, reply(key), HOUR_MS);
      clock.advance(1);
    }
    store.replies.put("other", "1", "secret", reply("x"), HOUR_MS);
    assert.deepEqual(await store.replies.labels("shelf", 10), ["uno", "four", "二"]);
    assert.deepEqual(await store.replies.labels("shelf", 2), ["uno", "four"]);
    assert.deepEqual(await store.replies.labels("empty", 10), []);
  });

  check("repeating one key does not bury the other labels", async ({ store }) => {
    store.replies.put("shelf", "first", "first", reply("1"), HOUR_MS);
    for (let i = 0; i < 3000; i++) store.replies.put("shelf", "loop", "loop", reply("2"), HOUR_MS);
    assert.deepEqual((await store.replies.labels("shelf", 10)).sort(), ["first", "loop"]);
  });

  check(
    "the oldest entries make room, and a reply in hand stays whole",
    async ({ store, clock }) => {
      const put = (i) => store.replies.put("shelf", `${i}`, `${i}`, reply(`${i % 10}`.repeat(1000)), HOUR_MS);
      put(0);
      const held = await store.replies.get("shelf", "0");
      for (let i = 1; i <= 500; i++) {
        clock.advance(1);
        put(i);
      }
      await until(async () => (await text(store, "shelf", "0")) === undefined);
      for (let i = 470; i <= 500; i++) assert.equal(await text(store, "shelf", `${i}`), `${i % 10}`.repeat(1000));
      await until(() => store.health().cacheBytes > 30_000 && store.health().cacheBytes <= 100_000);
      assert.equal(held.body.toString(), "0".repeat(1000));
    },
    { cacheBytes: 100_000 },
  );
}

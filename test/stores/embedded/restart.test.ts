import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { silentLog } from "../../../gateway/log.ts";
import { openMemoryStore } from "../../../gateway/stores/memory.ts";
import { amountOf, PINS } from "../../../policies/txn.ts";

import { add, fieldsOf, manualClock, row, set, settlement, txn, within } from "../transactions.ts";
import { crashCopy, journalOf, open, recordingLog, storeDir } from "./directories.ts";

const reply = (body) => ({ status: 200, headers: ["a", "b"], body: Buffer.from(body), storedAtMs: 1 });

test("a commit is seen at once, and is in the files when its promise succeeds", async (t) => {
  const dir = storeDir();
  const store = await open(t, dir);
  const committed = store.commit(txn([row("s:a", [add("calls", 7)])]));
  assert.equal(store.peek("s:a").calls, 7);
  await committed;
  const revived = await open(t, crashCopy(dir));
  assert.deepEqual(await revived.topSessions("calls", 5), [{ key: "s:a", amount: 7 }]);
});

test("after any commits and a crash, the store holds what a memory store does", async (t) => {
  const keys = ["s:a", "s:b", "s:\ud800", "s:\ud801", "é", "日本"];
  const field = fc.constantFrom("calls", "usd", PINS, "__proto__", "\udc00");
  const amount = fc.constantFrom(1, -1, 200, 2 ** 31, -(2 ** 40));
  const write = fc.oneof(
    fc.record({ op: fc.constant("add"), field, amount }),
    fc.record({ op: fc.constant("advance"), field: fc.constant("pace"), floor: fc.nat(), amount: fc.constant(0.1) }),
    fc.record({ op: fc.constant("slide"), field: fc.constant("window"), amount, windowMs: fc.constant(64) }),
    fc.record({ op: fc.constant("set"), field, value: fc.string({ unit: "binary", maxLength: 100, size: "max" }) }),
  );
  const step = fc.record({
    key: fc.constantFrom(...keys),
    writes: fc.array(write, { maxLength: 3 }),
    ttlMs: fc.constantFrom(0, 5, 50, Infinity),
    waitMs: fc.nat(8),
  });
  const clock = manualClock();
  const model = openMemoryStore({ log: silentLog, clock, maxSessions: 10, cacheBytes: 0 });
  let dir = storeDir();
  let store = await open(t, dir, { clock });
  for (const steps of fc.sample(fc.array(step, { maxLength: 40, size: "max" }), { seed: 3, numRuns: 40 })) {
    const commits = steps.flatMap(({ key, writes, ttlMs, waitMs }) => {
      clock.advance(waitMs);
      return [model, store].map((each) => each.commit(txn([row(key, writes, { ttlMs })])));
    });
    await Promise.all(commits);
    dir = crashCopy(dir);
    store = await open(t, dir, { clock });
    assert.deepEqual(await store.concentration(), await model.concentration());
    for (const key of keys) assert.deepEqual(await fieldsOf(store, key), await fieldsOf(model, key));
  }
});

test("a lease left open is applied at the next start, once, however long that takes", async (t) => {
  const [dir, clock] = [storeDir(), manualClock()];
  const store = await open(t, dir, { clock });
  const lapse = [
    add("held", -10),
    add(PINS, -1),
    add("usd", 10),
    { op: "slide", field: "window", amount: 10, windowMs: 1000 },
    { op: "accrue", field: "month", amount: 10, untilMs: clock() + 1e9 },
  ];
  const hold = txn([row("s:a", [add("held", 10), add(PINS)], { ttlMs: 100 })], {
    lease: [{ key: "s:a", ttlMs: Infinity, writes: lapse }],
  });
  const [{ lease }] = await Promise.all([store.commit(hold), store.commit(hold)]);
  await store.commit(settlement([row("s:a", [add("held", -10), add(PINS, -1), add("usd", 3)])], lease));
  clock.advance(1e6);
  for (let from = dir, crashes = 0; crashes < 2; crashes++) {
    from = crashCopy(from);
    const fields = Object.entries(await fieldsOf(await open(t, from, { clock }), "s:a"));
    const amounts = Object.fromEntries(fields.map(([name, value]) => [name, amountOf(value, clock())]));
    assert.deepEqual(amounts, { usd: 13, window: 10, month: 10 });
  }
});

test("checkpoints keep the disk level, and a crash at any point of one loses nothing", async (t) => {
  const dir = storeDir();
  const store = await open(t, dir);
  const SESSIONS = 5000;
  const filler = "x".repeat(4000);
  await store.commit(txn([row("held", [add("n")])], { lease: [row("held", [add("n", -1), add("lapsed")])] }));
  await store.commit(
    txn([
      row(
        "ledger",
        Array.from({ length: 10_000 }, (_, i) => add(`field ${i}`, i + 1)),
      ),
    ]),
  );
  const crashes = [];
  let [commits, checkpoints, previous] = [0, 0, 0];
  for (let turn = 0; checkpoints < 3; turn++) {
    const batch = Array.from({ length: 100 }, () => row(`s:${(commits++ * 7919) % SESSIONS}`, [add("calls")]));
    const busy = existsSync(`${journalOf(dir)}.next`);
    const churn = [row(`brief ${turn}`, [add("n")]), row(`brief ${turn - 1}`, [add("n", -1)])];
    await store.commit(
      txn([...batch, ...churn, row("filler", [set("text", `${turn}${filler.repeat(busy ? 0 : 20)}`)])]),
    );
    const { size } = statSync(journalOf(dir));
    if (size < previous) checkpoints++;
    if (size < previous || (busy && crashes.length < 3)) crashes.push({ dir: crashCopy(dir), commits, turn });
    assert.ok(size < 20 * 2 ** 20, `the journal reached ${size} bytes`);
    previous = size;
    // A checkpoint is due by 10 MiB. It waits for the disk and commits don't, so from there they keep to a slow pace.
    if (size > 10 * 2 ** 20) await sleep(100);
    else if (busy) await sleep(1);
  }
  for (const crash of crashes) {
    const revived = await open(t, crash.dir);
    const { sessions, units } = await revived.concentration();
    assert.deepEqual([sessions, units.calls.total], [SESSIONS, crash.commits]);
    assert.deepEqual(await fieldsOf(revived, "held"), { lapsed: 1 });
    assert.deepEqual(
      [revived.peek(`brief ${crash.turn}`).n, revived.peek(`brief ${crash.turn - 1}`).n],
      [1, undefined],
    );
    const ledger = Object.entries(await fieldsOf(revived, "ledger"));
    assert.equal(ledger.filter(([name, value]) => name === `field ${value - 1}`).length, 10_000);
  }
});

test("conflicts write nothing", async (t) => {
  const dir = storeDir();
  const store = await open(t, dir);
  const { size } = statSync(journalOf(dir));
  await store.commit(txn([row("x", [add("n")], { guards: [within("n", 1, 1)] })]));
  await store.commit(txn([row("x", [], { reads: ["n"] })]));
  assert.equal(statSync(journalOf(dir)).size, size);
});

test("closing saves commits in hand and cached replies, and refuses later commits", async (t) => {
  const dir = storeDir();
  const store = await open(t, dir);
  for (let i = 0; i < 300; i++) store.replies.put("shelf", `${i % 200}`, `q${i}`, reply(`${i}`.padEnd(1000)), 1e9);
  const last = store.commit(txn([row("x", [add("n")])]));
  await store.close();
  assert.equal((await last).ok, true);
  await assert.rejects(store.commit(txn([row("x", [add("n")])])), /closed/);
  const again = await open(t, dir);
  assert.equal(again.peek("x").n, 1);
  assert.deepEqual(again.replies.get("shelf", "5"), reply("205".padEnd(1000)));
  assert.deepEqual(again.replies.labels("shelf", 2), ["q299", "q298"]);
  assert.equal(again.replies.labels("shelf", 1000).length, 200);
});

test("a damaged reply cache is said so and costs no count", async (t) => {
  const [dir, log] = [storeDir(), recordingLog()];
  const store = await open(t, dir);
  store.replies.put("shelf", "key", "", reply("the body"), 1e9);
  await store.commit(txn([row("x", [add("n")])]));
  await store.close();
  const path = join(dir, "replies.cache");
  writeFileSync(path, readFileSync(path, "latin1").replace("the body", "the lies"), "latin1");
  const again = await open(t, dir, { log });
  assert.deepEqual([again.replies.get("shelf", "key"), again.peek("x").n], [undefined, 1]);
  assert.match(log.lines.join(), /warn: some cached replies were not restored: .*checksum/);
});

test("a directory serves one store at a time", async (t) => {
  const dir = storeDir();
  const store = await open(t, dir);
  await assert.rejects(open(t, dir), /in use by another gateway/);
  await store.close();
  await open(t, dir);
});

test("only the owner can read the store", async (t) => {
  const dir = storeDir();
  mkdirSync(dir, { mode: 0o755 });
  const store = await open(t, dir);
  store.replies.put("shelf", "key", "", reply("private"), 1e9);
  await store.close();
  const paths = [dir, ...readdirSync(dir).map((name) => join(dir, name))];
  assert.deepEqual(
    paths.map((path) => statSync(path).mode & 0o777),
    [0o700, 0o600, 0o600, 0o600, 0o600],
  );
});

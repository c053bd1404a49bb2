import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, rmdirSync, statSync } from "node:fs";
import { test } from "node:test";
import { StoreUnavailable } from "../../../gateway/stores/store.ts";
import { needsPrograms } from "../../support/needs.ts";
import { until } from "../../support/until.ts";
import { add, fieldsOf, row, set, settlement, txn } from "../transactions.ts";
import { crashCopy, journalOf, open, recordingLog, storeDir } from "./directories.ts";

/** Has the kernel cut short, then refuse, this process's writes past a size, as it does on a full disk. */
function limitFiles(t, bytes) {
  const limit = (size) => void execFileSync("prlimit", [`--pid=${process.pid}`, `--fsize=${size}:`]);
  limit(bytes);
  t.after(() => limit("unlimited"));
  return () => limit("unlimited");
}

const hold = txn([row("s:a", [add("calls"), add("held", 10)])], {
  lease: [row("s:a", [add("held", -10), add("usd", 10)])],
});
const settle = (lease) => settlement([row("s:a", [add("held", -10), add("usd", 3)])], lease);

test(
  "a full disk refuses commits, keeps settlements, and ends when there is room",
  needsPrograms("prlimit"),
  async (t) => {
    const [dir, log] = [storeDir(), recordingLog()];
    const store = await open(t, dir, { log });
    const [first, second] = await Promise.all([store.commit(hold), store.commit(hold)]);
    await store.commit(txn([row("kept", [set("text", "old")])]));
    const free = limitFiles(t, statSync(journalOf(dir)).size + 20);

    const doomed = [
      hold,
      settle(first.lease),
      txn([row("s:new", [add("calls"), add("unseen name")]), row("kept", [set("text", "")], { ttlMs: 1 })]),
      hold,
    ].map((each) => assert.rejects(store.commit(each), StoreUnavailable));
    await Promise.all(doomed);
    await assert.rejects(store.commit(settle(second.lease)), StoreUnavailable);
    await assert.rejects(store.commit(hold), /cannot be written: EFBIG/);
    const { errors } = store.health();
    await until(() => store.health().errors > errors);
    assert.equal(store.health().up, false);
    assert.equal(log.lines.length, 1);
    assert.match(log.lines[0], /^error: cannot write to the store in .*EFBIG/);

    const expectTruth = async (each) => {
      assert.deepEqual(await fieldsOf(each, "s:a"), { calls: 2, usd: 6 });
      assert.deepEqual(await fieldsOf(each, "kept"), { text: "old" });
      assert.deepEqual(await each.topSessions("calls", 5), [{ key: "s:a", amount: 2 }]);
    };
    await expectTruth(store);
    free();
    await until(() => store.health().up);
    assert.match(log.lines[1], /^info: .*can be written again/);
    await store.commit(txn([row("later", [add("unseen name")])]));
    const revived = await open(t, crashCopy(dir));
    await expectTruth(revived);
    assert.deepEqual(await fieldsOf(revived, "later"), { "unseen name": 1 });
  },
);

test("a store stopped and started on a full disk keeps its counts", needsPrograms("prlimit"), async (t) => {
  const [dir, log] = [storeDir(), recordingLog()];
  const store = await open(t, dir, { log });
  const { lease } = await store.commit(hold);
  const free = limitFiles(t, statSync(journalOf(dir)).size + 5);
  await assert.rejects(store.commit(settle(lease)), StoreUnavailable);
  await store.close();
  assert.match(log.lines.join(), /settlements could not be saved/);
  const again = await open(t, dir);
  assert.equal(again.health().up, false);
  free();
  await until(() => again.health().up);
  assert.deepEqual(await fieldsOf(await open(t, crashCopy(dir)), "s:a"), { calls: 1, usd: 10 });
});

test("a checkpoint that fails is logged and stops no commit", async (t) => {
  const [dir, log] = [storeDir(), recordingLog()];
  const store = await open(t, dir, { log });
  mkdirSync(`${journalOf(dir)}.next`);
  await store.commit(txn([row("big", [set("text", "x".repeat(9 * 2 ** 20))])]));
  await until(() => /error: cannot compact the store/.test(log.lines.join()));
  rmdirSync(`${journalOf(dir)}.next`);
  await store.commit(txn([row("x", [add("n")])]));
  assert.equal((await open(t, crashCopy(dir))).peek("x").n, 1);
});

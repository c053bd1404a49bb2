import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Lane } from "../../../gateway/admission/lane.ts";

const RUN_MS = 1000;

/** Callers who keep `waiting` calls in a lane whose quota passes one every `cost` ms, on a clock of whole ms. */
async function paced({ waiting, cost, burstMs }) {
  const timers = new Set();
  const tally = { went: 0, tries: 0, wakes: 0, longestSleepMs: 0 };
  let [nowMs, paceMs] = [0, burstMs];
  const after = (ms, run) => {
    const timer = { atMs: nowMs + ms, run };
    timers.add(timer);
    tally.longestSleepMs = Math.max(tally.longestSleepMs, ms);
    return () => timers.delete(timer);
  };
  const call = (tenant) => ({
    tenant,
    session: "s",
    weight: 1,
    cost,
    burstMs,
    quotaTtlMs: () => 60_000,
    requeued() {},
    async attempt() {
      tally.tries++;
      if (paceMs > nowMs + burstMs) return paceMs - nowMs - burstMs;
      paceMs = Math.max(paceMs, nowMs) + cost;
      tally.went++;
      queueMicrotask(() => lane.join(call(tenant)));
      return "went";
    },
  });
  const lane = new Lane("quota", call("first"), { shared: false }, { nowMs: () => nowMs, after }, () => {});
  for (let i = 0; i < waiting; i++) lane.join(call(`tenant ${i}`));
  for (await nextTurn(); nowMs < RUN_MS; await nextTurn()) {
    const [timer] = timers;
    timers.delete(timer);
    nowMs = timer.atMs;
    tally.wakes++;
    timer.run();
  }
  return { ...tally, allowed: Math.floor(nowMs / cost) + 1 };
}

test("a long line uses all of a fast quota, with few wake-ups and few tries in vain", async () => {
  const { went, allowed, tries, wakes } = await paced({ waiting: 1000, cost: 0.5, burstMs: 50 });
  assert.equal(went, allowed);
  assert.ok(wakes <= went / 32, `${wakes} wake-ups for ${went} calls`);
  assert.ok(tries <= went * 1.1, `${tries} tries for ${went} calls`);
});

test("a lane never sleeps through more than its quota can make up for", async () => {
  const { went, allowed } = await paced({ waiting: 1000, cost: 0.5, burstMs: 12 });
  assert.equal(went, allowed);
});

test("a short line is not kept waiting for a group to form", async () => {
  const { went, allowed, longestSleepMs } = await paced({ waiting: 20, cost: 0.5, burstMs: 50 });
  assert.deepEqual([went, longestSleepMs], [allowed, 5]);
});

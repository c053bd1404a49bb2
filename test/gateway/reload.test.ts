import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { stringify } from "yaml";
import { silentLog } from "../../gateway/log.ts";
import { call, inTurn, manualClock, metricSum, statuses } from "../support/calls.ts";
import { gateway, policyFile } from "../support/gateway.ts";
import { serve } from "../support/process.ts";
import { until } from "../support/until.ts";
import { upstream } from "../support/upstream.ts";
import { heldReplies, policy, setUp } from "./admission/support.ts";

const cap = (calls, more) => ({ limits: [{ id: "cap", per: "session", calls, ...more }] });
const passed = async (running, path = "/api/search") =>
  statuses(await inTurn(8, () => call(running, path))).filter((status) => status === 200).length;

async function change({ running, api }, settings) {
  writeFileSync(running.file, stringify(policy(api.url, settings)));
  assert.equal(await running.reload(), true);
}

for (const [kind, more] of Object.entries({ session: {}, windowed: { per: "tenant", window: "1h" } })) {
  test(`raising and renaming a ${kind} cap loses no count`, async (t) => {
    const world = await setUp(t, cap(3, more), { clock: manualClock() });
    assert.equal(await passed(world.running), 3);
    await change(world, cap(5, { ...more, id: "renamed" }));
    assert.equal(await passed(world.running), 2);
  });
}

for (const filter of [{}, { tool: "web.search" }, { tool: "web.*" }, { upstream: "api" }]) {
  test(`a session cap added later, on ${JSON.stringify(filter)}, counts the calls already made`, async (t) => {
    const world = await setUp(t, {});
    assert.equal(await passed(world.running), 8);
    await change(world, cap(10, filter));
    assert.equal(await passed(world.running), 2);
  });
}

test("a call in flight finishes across a reload, and gives its slot back", async (t) => {
  const { held, respond, release } = heldReplies();
  const world = await setUp(t, { limits: [{ id: "one", per: "global", concurrent: 1 }] }, { respond });
  const first = call(world.running, "/api/search");
  await until(() => held.length === 1);
  await change(world, { limits: [{ id: "renamed", per: "global", concurrent: 1 }] });
  assert.equal((await call(world.running, "/api/search")).status, 429);
  release();
  assert.equal((await first).status, 200);
  const second = call(world.running, "/api/search");
  await until(() => held.length === 1);
  release();
  assert.equal((await second).status, 200);
});

test("a waiting call is decided by the policy in force when its turn comes", async (t) => {
  const { held, respond, release } = heldReplies();
  const slot = { id: "one", per: "global", concurrent: 1, max_wait: "1m" };
  const world = await setUp(t, { limits: [slot] }, { respond });
  const first = call(world.running, "/api/search");
  await until(() => held.length === 1);
  const second = call(world.running, "/api/search");
  await until(() => world.running.runtime.state().waiting.length === 1);
  await change(world, { limits: [slot, ...cap(1).limits] });
  release();
  await until(() => held.length === 1 || world.running.runtime.state().inFlight === 0);
  assert.equal(held.length, 0);
  assert.deepEqual(statuses([await first, await second]), [200, 429]);
});

test("a gate on a tool that no call can be is warned of at the start and at each reload", async (t) => {
  const warnings = [];
  const log = { ...silentLog, warn: (line) => warnings.push(line) };
  const condition = { type: "tool_name", match: "db.query" };
  const hooks = [{ id: "cap", on: "tool_start", condition, action: { type: "gate" } }];
  const { running } = await setUp(t, { hooks, api: { tool: "web.other" } }, { log });
  await running.reload();
  assert.deepEqual(
    warnings,
    Array(2).fill("cap names db.query, but no call through its upstreams can have that name."),
  );
});

test("an edit that is saved while the gateway starts is not missed", async (t) => {
  const api = await upstream(t);
  const skipped = {
    id: "other",
    on: "turn_start",
    condition: { type: "always" },
    action: { type: "log", message: "hi" },
  };
  const file = policyFile(t, policy(api.url, { ...cap(1), hooks: [skipped] }));
  const save = () => writeFileSync(file, stringify(policy(api.url, cap(2))));
  const log = { ...silentLog, info: (line) => String(line).startsWith("Skipping") && save() };
  const running = await gateway(t, { files: [file], log });
  await until(() => running.runtime.state().reloads.ok === 1);
  assert.equal(await passed(running), 2);
});

test("a changed file reloads, and a bad edit or a change that needs a restart keeps the last good policy", async (t) => {
  const api = await upstream(t);
  const file = policyFile(t, policy(api.url, cap(1)));
  const running = await serve(t, [file, "--store", "memory"]);
  writeFileSync(file, stringify(policy(api.url, cap(2))));
  await until(() => running.output.stderr.includes("Reloaded the policy"));
  assert.equal(await passed(running), 2);

  writeFileSync(file, stringify(policy(api.url, cap(9))).replace("calls:", "cals:"));
  running.child.kill("SIGHUP");
  await until(() => /Keeping the last good policy.*app\.yaml:\d+:\d+: .*cals/.test(running.output.stderr));
  writeFileSync(file, stringify(policy(api.url, { ...cap(9), audit: `${file}.jsonl` })));
  running.child.kill("SIGHUP");
  await until(() => running.output.stderr.includes("gateway.audit has changed, which takes a restart"));
  assert.equal(await passed(running), 0);
  assert.ok((await metricSum(running, 'spendgate_reloads_total{result="failed"}')) >= 2);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { silentLog } from "../../../gateway/log.ts";
import { HttpDialogue } from "../../../gateway/protocols/http/dialogue.ts";
import { send, setUp, spentUsd } from "./support.ts";

test("a fault in reading a reply fails the call, charges what it held and frees its slot", async (t) => {
  const readsResult = {
    id: "look",
    on: "tool_end",
    condition: { type: "expression", expr: "tool.result.bad == true" },
    action: { type: "log", message: "bad" },
  };
  const settings = { hooks: [readsResult], search: { cost_usd: 0.25 }, limits: [{ per: "global", concurrent: 1 }] };
  const { running } = await setUp(t, settings);
  t.mock.method(HttpDialogue.prototype, "resultValue", () => assert.fail("a fault"), { times: 1 });
  assert.equal((await send(running, "/api/search")).json.status, "internal_error");
  assert.equal((await send(running, "/api/search")).status, 200);
  assert.equal(await spentUsd(running), 0.5);
});

test("a call whose hook fails after it is settled is still recorded", async (t) => {
  const log = Object.assign(Object.create(silentLog), { info: () => assert.fail("a fault") });
  const hooks = [{ id: "note", on: "tool_end", condition: { type: "always" }, action: { type: "log", message: "hi" } }];
  const { running } = await setUp(t, { hooks }, undefined, { log });
  assert.equal((await send(running, "/api/search")).json.status, "internal_error");
  assert.match((await send({ url: running.adminUrl }, "/metrics")).text, /^spendgate_calls_total\{.*"forwarded"\} 1$/m);
});

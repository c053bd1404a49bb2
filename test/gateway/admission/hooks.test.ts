import assert from "node:assert/strict";
import { test } from "node:test";
import { silentLog } from "../../../gateway/log.ts";
import { call, inTurn, manualClock, statuses } from "../../support/calls.ts";
import { policyFile } from "../../support/gateway.ts";
import { sendJson } from "../../support/upstream.ts";
import { setUp } from "./support.ts";

const when = (expr) => ({ type: "expression", expr });
const say = (content) => ({ type: "inject_message", content });
const said = ({ json }) => json.spendgate?.messages?.map(({ content }) => content) ?? [];

test("hooks run by priority, and the first gate that blocks ends the event", async (t) => {
  const hooks = [
    { id: "late", on: "tool_start", priority: 30, action: say("too late") },
    { id: "gate", on: "tool_start", priority: 20, action: { type: "gate", reason: "Not {{tool.name}}." } },
    { id: "early", on: "tool_start", priority: 10, action: say("first") },
  ];
  const { running, api } = await setUp(t, { hooks });
  const reply = await call(running, "/api/search");
  assert.equal(reply.status, 403);
  assert.equal(reply.json.message, "Not web.search.");
  assert.deepEqual(said(reply), ["first"]);
  assert.equal(api.seen.length, 0);
});

test("session_start fires once a session, and a gate there turns every call away", async (t) => {
  const hooks = [
    { on: "session_start", condition: when("session.user_id == 'banned'"), action: { type: "gate", reason: "no" } },
    { on: "session_start", action: say("Welcome, {{session.id}}.") },
  ];
  const { running } = await setUp(t, { hooks });
  assert.deepEqual((await inTurn(2, () => call(running, "/api/search"))).map(said), [["Welcome, s."], []]);
  const banned = { session: "b", headers: { "x-user-id": "banned" } };
  assert.deepEqual(statuses(await inTurn(2, () => call(running, "/api/search", banned))), [403, 403]);
});

test("cooldown and max_fires throttle a hook across a tenant's sessions", async (t) => {
  const clock = manualClock();
  const { running } = await setUp(
    t,
    { hooks: [{ on: "tool_end", cooldown: 10, max_fires: 2, action: say("hi") }] },
    { clock },
  );
  const fired = await inTurn(5, async (i) => {
    clock.nowMs += 6000;
    return said(await call(running, "/api/search", { session: `s${i}` })).length;
  });
  assert.deepEqual(fired, [1, 0, 1, 0, 0]);
  assert.deepEqual(said(await call(running, "/api/search", { tenant: "other" })), ["hi"]);
});

test("an agent's hooks apply to the calls that name it", async (t) => {
  const agents = [
    { id: "reader", hooks: [{ on: "tool_start", action: { type: "gate", reason: "no" } }] },
    { id: "writer" },
  ];
  const { running } = await setUp(t, {}, { files: [policyFile(t, { agents })] });
  const as = (agent) => call(running, "/api/search", { headers: { "x-agent-id": agent } });
  assert.deepEqual(statuses([await as("reader"), await as("writer")]), [403, 200]);
});

test("transform_params edits the request under the upstream's own names, and later hooks see the edit", async (t) => {
  const hooks = [
    {
      on: "tool_start",
      action: {
        type: "transform_params",
        transformation: { set: { query: "{{tool.params.query}} 2027" }, remove: ["debug"] },
      },
    },
    { on: "tool_start", action: say("Asked: {{tool.params.query}}") },
  ];
  const { running, api } = await setUp(t, { hooks, search: { params: { query: "q" } } });
  assert.deepEqual(said(await call(running, "/api/search?q=wheat&debug=1&page=2")), ["Asked: wheat 2027"]);
  assert.deepEqual(Object.fromEntries(new URL(api.seen[0].url, api.url).searchParams), { q: "wheat 2027", page: "2" });
});

test("tool_end hooks read the result and the kind of error", async (t) => {
  const hooks = [
    {
      on: "tool_end",
      condition: when("tool.result.hits == 0"),
      action: { type: "transform_result", transformation: { append_to_result: "Nothing found." } },
    },
    { on: "tool_end", condition: { type: "error_type", match: "Auth" }, action: say("Check the key: {{tool.error}}") },
  ];
  const respond = ({ url }, res) =>
    url === "/fetch" ? sendJson(res, {}, 401) : sendJson(res, { hits: url.endsWith("none") ? 0 : 3 });
  const { running } = await setUp(t, { hooks }, { respond });
  assert.equal((await call(running, "/api/search?some")).text, '{"hits":3}');
  assert.equal((await call(running, "/api/search?none")).text, '{"spendgate":{"appended":"Nothing found."},"hits":0}');
  assert.deepEqual(said(await call(running, "/api/fetch")), ["Check the key: HTTP 401"]);
});

test("tool_calls counts the call that is asking", async (t) => {
  const hooks = [
    { on: "tool_start", condition: { type: "tool_calls", threshold: 3 }, action: { type: "gate", reason: "no" } },
  ];
  const { running } = await setUp(t, { hooks });
  assert.deepEqual(statuses(await inTurn(3, () => call(running, "/api/search"))), [200, 200, 403]);
});

test("a gate whose condition throws refuses the call and says why", async (t) => {
  const hooks = [
    {
      id: "size",
      on: "tool_start",
      condition: when("$number(tool.params.n) * 2 > 10"),
      action: { type: "gate", reason: "big" },
    },
  ];
  const { running, api } = await setUp(t, { hooks });
  const { status, json } = await call(running, "/api/search?n=many");
  assert.equal(status, 403);
  assert.match(json.message, /^The condition of hook size failed: .*number/);
  assert.equal(api.seen.length, 0);
});

test("a log action writes one line, without the credential that it quotes", async (t) => {
  const lines = [];
  const log = {
    ...Object.fromEntries(["debug", "info", "error"].map((level) => [level, silentLog[level]])),
    warn: (_, line) => lines.push(line),
  };
  const hooks = [{ on: "tool_start", action: { type: "log", level: "warn", message: "{{tool.params}}" } }];
  const { running } = await setUp(t, { hooks, api: { headers: { "x-api-key": "injected-secret-1" } } }, { log });
  await call(running, "/api/search?query=injected-secret-1&api_key=callers-secret-2&page=2");
  assert.equal(lines.length, 1);
  assert.match(lines[0], /"page":"2"/);
  assert.doesNotMatch(lines[0], /secret/);
});

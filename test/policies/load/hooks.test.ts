import assert from "node:assert/strict";
import { test } from "node:test";
import { toolKey } from "../../../policies/tools.ts";
import { failure, load } from "./support.ts";

const hooks = (...items) => `execution: { hooks: [${items.map((item) => `{ ${item} }`)}] }\n`;
const log = "on: tool_end, action: { type: log, message: hi }";
const actionsOf = async (on, action, rest = "") =>
  (await load(hooks(`on: ${on}, action: ${action}`) + rest)).hooks[0].actions;
const scope = { params: () => ({ query: "cats" }) };

test("hooks run by priority, and then in the order of the files", async () => {
  const policy = await load({
    "a.yaml": `runtime: { hooks: [{ id: b, ${log} }, { id: e, priority: 101, ${log} }] }\n${hooks(`id: c, ${log}`)}`,
    "b.yaml": hooks(`id: d, ${log}`, `id: a, priority: -1, ${log}`, `id: off, enabled: false, ${log}`),
  });
  assert.deepEqual(
    policy.hooks.map(({ id }) => id),
    ["a", "b", "c", "d", "e"],
  );
  assert.deepEqual(policy.skipped, []);
});

test("an agent's hooks are its own, unless it is the file's only agent", async () => {
  const policy = await load({
    "a.yaml": `agents: [{ id: x, hooks: [{ id: same, ${log} }] }, { id: y, hooks: [{ id: same, ${log} }] }]`,
    "b.yaml": `agents: [{ id: z, hooks: [{ id: own, cooldown: 1.5, max_fires: 2, tags: [a], timeout: 5, ${log} }] }]`,
  });
  assert.deepEqual(
    policy.hooks.map(({ id, agentId, cooldownMs, maxFires }) => [id, agentId, cooldownMs, maxFires]),
    [
      ["x.same", "x", 0, 0],
      ["y.same", "y", 0, 0],
      ["own", undefined, 1500, 2],
    ],
  );
});

test("the runtime's hooks are skipped with a reason, and their variables are left alone", async () => {
  const unset = `action: { type: log, message: "{{secret.UNSET}}" }`;
  const policy = await load(
    hooks(
      `id: event, on: turn_end, ${unset}`,
      `id: finish, on: stop, condition: { type: tool_calls, threshold: 1 }, action: { type: gate }`,
      `id: turns, on: turn_start, condition: { type: turn_count, threshold: 9 }, action: { type: gate }`,
      `id: condition, on: tool_end, condition: { type: not, condition: { type: content_contains } }, ${unset}`,
      `id: variable, on: tool_end, condition: { type: expression, expr: turn_count > 1 }, ${unset}`,
      `id: action, on: tool_end, condition: { type: expression, expr: "(" }, action: { type: shell, command: "{{env.UNSET}}" }`,
      `id: module, on: tool_end, action: { type: module_action, module: slack, action: post }`,
      `id: open, on: tool_start, action: { type: gate, allow: true }`,
    ),
  );
  assert.deepEqual(policy.hooks, []);
  assert.deepEqual(Object.fromEntries(policy.skipped.map(({ id, reason }) => [id, reason])), {
    event: "a gateway never sees the event turn_end",
    finish: "a gateway never sees the event stop",
    turns: "a gateway never sees the event turn_start",
    condition: "its content_contains condition needs the conversation, which a gateway doesn't have",
    variable: '"turn_count" needs the conversation, which a gateway never sees',
    action: "its action, shell, is the agent runtime's",
    module: "its action, slack.post, is the agent runtime's",
    open: "its gate allows the call, so it has nothing to do",
  });
});

test("a chain is flattened, and keeps its gate when another of its actions is the runtime's", async () => {
  const inner = "{ type: chain, actions: [{ type: shell }, { type: notify, title: hi, level: warning }] }";
  const policy = await load(
    hooks(`id: a, on: tool_start, action: { type: chain, actions: [${inner}, { type: gate }] }`),
  );
  assert.deepEqual(
    policy.hooks[0].actions.map(({ type, level }) => level ?? type),
    ["warn", "gate"],
  );
  assert.match(policy.skipped[0].reason, /^only its shell action/);
});

test("a bare reason is blocked, and a result's other members join the notice", async () => {
  const [bare] = await actionsOf("tool_start", `{ type: gate, reason: "No {{tool.params.query}}" }`);
  assert.deepEqual([bare.status, bare.message.render(scope), bare.fallback], ["blocked", "No cats", undefined]);
  const result = `{ status: quota, retry_after: 2, fallback: cache, plan: { max: 5, asked: "{{tool.params.query}}" } }`;
  const [gate] = await actionsOf("tool_start", `{ type: gate, result: ${result} }`);
  assert.deepEqual([gate.status, gate.retryAfterMs, gate.fallback], ["quota", 2000, { type: "cache", key: undefined }]);
  assert.deepEqual(gate.extra.render(scope), { plan: { max: 5, asked: "cats" } });
});

test("a fallback may be any tool of an MCP upstream", async () => {
  const upstreams = `gateway: { upstreams: { cheap: { url: "https://a.test", protocol: mcp } } }`;
  const [{ fallback }] = await actionsOf(
    "tool_start",
    "{ type: gate, result: { fallback_tool: cheap.find } }",
    upstreams,
  );
  assert.deepEqual(fallback, { type: "tool", upstream: "cheap", tool: "cheap.find", params: undefined });
});

test("parameters are edited by set and remove, or by a flat mapping", async () => {
  const edit = async (transformation) => {
    const [{ set, remove }] = await actionsOf(
      "tool_start",
      `{ type: transform_params, transformation: ${transformation} }`,
    );
    return [set.render(scope), remove];
  };
  assert.deepEqual(await edit("{ set: { count: 5 }, remove: debug }"), [{ count: 5 }, ["debug"]]);
  assert.deepEqual(await edit(`{ sort: "5", seed: 1, safe: true }`), [{ sort: "5", seed: 1, safe: true }, []]);
});

test("a result takes a footer and a note", async () => {
  const actions = await actionsOf(
    "tool_end",
    "{ type: transform_result, transformation: { append_to_result: a, inject_note: b } }",
  );
  assert.deepEqual(
    actions.map(({ type, role, content }) => [type, role, content.source]),
    [
      ["append", undefined, "a"],
      ["message", "system", "b"],
    ],
  );
});

test("hooks store and delete values, for ever unless a ttl is given", async () => {
  const [set] = await actionsOf(
    "tool_end",
    "{ type: module_action, action: cache.set, action_params: { key: k, value: [1] } }",
  );
  assert.deepEqual([set.type, set.key.source, set.value.render(scope), set.ttlMs], ["store", "k", [1], Infinity]);
  const [gone] = await actionsOf(
    "tool_end",
    "{ type: module_action, module: cache, action: delete, params: { key: k } }",
  );
  assert.deepEqual([gone.type, gone.key.source], ["unstore", "k"]);
});

test("a hook that logs to the audit target turns the audit log on", async () => {
  const text = hooks("on: tool_end, action: { type: log, target: audit, fields: { a: 1 } }");
  assert.equal((await load(text)).settings.audit, "audit.jsonl");
  assert.equal((await load(text, { flags: { audit: "-" } })).settings.audit, "-");
});

test("error types are picked by name, alternatives, glob or regular expression", async () => {
  const matching = async (match) =>
    (await load(hooks(`condition: { type: error_type, match: ${match} }, ${log}`))).hooks[0].condition.matching;
  assert.deepEqual(await matching("rate_limit | TimeoutError"), ["RateLimit", "Timeout"]);
  assert.deepEqual(await matching(`["*Unavailable", "^(Auth|Network)$"]`), ["ServiceUnavailable", "Auth", "Network"]);
});

test("load-time variables fill an expression, and run-time ones are left for later", async () => {
  const condition = `condition: { type: expression, expr: "session.calls >= {{env.CAP ?? 10}}" }`;
  const text = hooks(
    `on: tool_start, ${condition}, action: { type: gate, reason: "{{env.TEAM}}: {{tool.params.x ?? 'none'}}" }`,
  );
  const [hook] = (await load(text, { env: { TEAM: "ops" } })).hooks;
  assert.equal(hook.condition.expression.source, "session.calls >= 10");
  assert.equal(hook.actions[0].message.render(scope), "ops: none");
});

test("rate_limits cap an action, a module as a whole, and each action with no entry of its own", async () => {
  const { limits } = await load(
    `tools: { capabilities: { rate_limits: { web.search: 5, web.fetch: 0, web: 8, "*": 3 } } }`,
  );
  const applying = (tool) =>
    limits
      .filter(({ tools, except }) => (tools?.matches(toolKey(tool)) ?? true) && !except?.matches(toolKey(tool)))
      .map(({ max }) => max);
  assert.deepEqual(["web.search", "web.fetch", "web.crawl", "shell.bash"].map(applying), [[5, 8], [8], [8, 3], [3]]);
  assert.deepEqual(
    limits.map(({ per, eachTool, window }) => [per, eachTool, window.ms]),
    [
      ["tenant", false, 60_000],
      ["tenant", false, 60_000],
      ["tenant", true, 60_000],
    ],
  );
});

test("the lowest max_tokens_per_run is a token limit on the run", async () => {
  const { limits } = await load("execution: { max_tokens_per_run: 900 }\nruntime: { max_tokens_per_run: 500 }");
  assert.deepEqual(
    limits.map(({ id, per, unit, max }) => [id, per, unit, max]),
    [["max_tokens_per_run", "run", "tokens", 500]],
  );
});

test("the cache module is found in either place", async () => {
  const texts = ["modules: { cache: }", "tools: { modules: { cache: {} } }", "modules: { web: {} }"];
  assert.deepEqual(await Promise.all(texts.map(async (text) => (await load(text)).cacheTools)), [true, true, false]);
});

test("only a rule that can refuse by name makes calls need a name", async () => {
  const named = "on: tool_start, condition: { type: tool_name, match: a }";
  const expression = (expr) =>
    hooks(`on: tool_start, condition: { type: expression, expr: "${expr}" }, action: { type: gate }`);
  for (const [text, expected] of [
    [hooks(`${named}, action: { type: gate }`), true],
    [hooks(`${named}, action: { type: gate }, shadow: true`), false],
    [hooks(`${named}, action: { type: log, message: a }`), false],
    [expression("session.tool_calls.a.count > 1"), true],
    [expression("tool.name == 'a'"), true],
    [expression("session.calls > 1"), false],
    ["gateway: { limits: [{ per: session, calls: 1, tool: a }] }", true],
  ]) {
    assert.equal((await load(text)).capsByToolName, expected, text);
  }
});

const limitsOn = (names) => `limits: [${names.map((tool) => `{ per: session, calls: 1, tool: ${tool} }`)}]`;

test("tools that are merely alike are not taken for slips", async () => {
  const siblings =
    "kv.get kv.get kv.set tool_1 tool_2 tool_12 a.search b.search fs.read fs.head list_user list_users gcs.put ecs.put";
  const { toolNames } = await load(`gateway: { ${limitsOn([...siblings.split(" "), "db.encode", "db.decode"])} }`);
  assert.equal(toolNames.size, 15);
});

test("a tool that is taken for a slip loads once it is listed", async () => {
  const policy = (tools) =>
    `gateway: { upstreams: { a: { url: "https://a.test", tools: { ${tools} } } }, ${limitsOn(["s3.unload"])} }`;
  assert.match(await failure(policy("s3.upload: {}")), /Did you mean "s3.upload"\? If it is another tool, list it/);
  assert.equal((await load(policy("s3.upload: {}, s3.unload: {}"))).limits.length, 1);
});

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { compileExpression, ExpressionError } from "../../policies/expressions/index.ts";
import { nearest } from "../../policies/expressions/nearest.ts";
import { ended, scopeOf } from "./scope.ts";

const compile = (source, event = "tool_start") => compileExpression(source, { event });

async function answer(source, facts = {}) {
  return (await compile(source, facts.end ? "tool_end" : "tool_start")).test(scopeOf(facts));
}

function table(name, facts, { yes = [], no = [] }) {
  test(name, async () => {
    for (const source of yes) assert.equal(await answer(source, facts), true, source);
    for (const source of no) assert.equal(await answer(source, facts), false, source);
  });
}

const counters = {
  calls: 7,
  tokens: 1500,
  usd: 70_000_000,
  repeats: 2,
  "tool_calls:web_search": 5,
  "consecutive_failures:web_fetch": 3,
};

table(
  "reads every session variable",
  { counters, userId: "u9" },
  {
    yes: [
      "session.id == 's1' && session.user_id == 'u9' && tenant.id == 'acme'",
      "session.calls == 7 and session.tokens == 1_500 and session.repeats == 2",
      "session.cost_usd == 0.07 and session.cost_cents == 7",
      "session.consecutive_failures.web_fetch == 3 and session.consecutive_failures.web.fetch.count == 3",
      "session.tool_calls.untouched.count == 0",
      "tool_calls == 8",
      "session.calls-session.repeats == 5",
    ],
  },
);

table(
  "finds a tool's counter under any spelling of its name",
  { counters },
  {
    yes: [".web_search", ".web.search", ".Web__Search", ".web-search", ".`web.search`", "['web.search']"].map(
      (tool) => `session.tool_calls${tool}.count == 5`,
    ),
  },
);

table(
  "compares tool.name as tools are matched",
  { toolName: "Web__Search" },
  {
    yes: ["tool.name == 'web.search'", "tool.name in ['a', 'web_search']", "tool.name contains 'search'"],
    no: ["tool.name != 'web.search'", "tool.name == 'web'", "'fetch' in tool.name", "tool.name not in ['web.search']"],
  },
);

table(
  "treats a missing value as different from everything",
  { params: { nothing: null, blank: "" } },
  {
    yes: [
      "not tool.params.x",
      "!tool.params.x.y",
      "tool.params.x != 'a'",
      "tool.params.x == null",
      "tool.params.nothing == None",
      "tool.params.x not in ['a']",
      "tool.params.x ?? 5 < 6",
    ],
    no: [
      "tool.params.x",
      "tool.params.x == 'a'",
      "tool.params.x >= 0",
      "tool.params.nothing < 1",
      "tool.params.blank > 1",
      "tool.params.x contains 'a'",
      "tool.params.x ?? 5 > 6",
    ],
  },
);

table(
  "does not find what objects inherit",
  { params: { list: [{}] } },
  {
    no: ["__proto__", "constructor", "toString", "list.constructor", "list[true].constructor"].map(
      (key) => `$exists(tool.params.${key})`,
    ),
  },
);

table(
  "compares numbers and flags from a query string by value",
  { params: { n: "70", m: "9", padded: " +1e3", deep: "True" } },
  {
    yes: [
      "tool.params.n > 9",
      "tool.params.n == 70",
      "tool.params.n == '70'",
      "tool.params.n > tool.params.m",
      "tool.params.n in [70]",
      "tool.params.n * 2 == 140",
      "tool.params.padded >= 1000",
      "tool.params.deep == true",
    ],
    no: ["tool.params.n != 70", "tool.params.n == '70.0'", "tool.params.deep == false"],
  },
);

table(
  "lets no value of a repeated key slip past a comparison",
  { params: { n: ["1", "500"], depth: ["basic", "advanced"] } },
  {
    yes: [
      "tool.params.n > 50",
      "tool.params.depth == 'advanced'",
      "tool.params.depth != 'basic'",
      "tool.params.depth in ['advanced']",
      "tool.params.depth not in ['basic']",
      "tool.params.depth == ['basic', 'advanced']",
    ],
    no: ["tool.params.n > 500", "tool.params.depth == 'other'"],
  },
);

const messages = [
  { role: "user", content: "a == b" },
  { role: "assistant", tool_calls: [{ id: 1 }] },
];

table(
  "walks params by name, index and filter",
  { params: { messages, "max-results": 3, q: "Cheap flights", in: 1 } },
  {
    yes: [
      "tool.params.messages.0.content == 'a == b'",
      "tool.params.messages[-1].role == 'assistant'",
      "tool.params.messages.role contains 'user'",
      "tool.params.messages.length == 2 and tool.params.q.length == 13",
      "tool.params.max-results == 3 and tool.params.in == 1",
      "$count(tool.params.messages[role == 'user' && not tool_calls]) == 1",
      "tool.params.messages[tool_calls.0.id == tool.params.in].role == 'assistant'",
      "$count(tool.params.*) == 5",
      "(tool.params.messages^(<role))[0].role == 'assistant'",
      "tool.params contains 'q' and 'flights' in tool.params.q",
      "$lowercase(tool.params.q) contains 'cheap' /* a && b */",
      "($n := $map(tool.params.messages, function($m) { $length($m.role) }); $sum($n) == 13)",
      `'it\\'s' & "\\"" == "it's" & '"'`,
    ],
    no: ["tool.params.q contains 'cheap'", "tool.params.messages.5"],
  },
);

table(
  "matches regular expressions",
  { params: { q: "Site:example.com/a b", path: "a/b" } },
  {
    yes: [
      "tool.params.q contains /^site:/i",
      "$contains(tool.params.path, /^a\\/b$/)",
      "$match(tool.params.q, /(\\w+)\\.(com)/).groups[0] == 'example'",
      "$replace(tool.params.path, /[a-z]/, 'x') == 'x/x'",
      "6 / 2 / 3 == 1",
    ],
    no: ["tool.params.q contains /^site:/", "tool.params.x contains /a/"],
  },
);

table(
  "finishes a match that would take a backtracking engine for ever",
  { params: { q: `${"a".repeat(5000)}!` } },
  { no: ["tool.params.q contains /^(a+)+$/"] },
);

table(
  "reads what hooks stored, by constant or computed key",
  { stored: { breaker: "open", "b:web.search": { n: 2 } } },
  {
    yes: [
      "cache.get('breaker') == 'open'",
      "cache.get('b:' & tool.name).n == 2",
      "cache.get('b:{{tool.name}}').n == 2",
      "not cache.get('other') and cache.get('other') != 'open'",
    ],
  },
);

table(
  "tool.status of a failure answers to words and to numbers",
  { end: ended(429) },
  {
    yes: [
      "tool.status == 'error' and tool.status == 'errored' and tool.status != 'ok'",
      "tool.status == 429 and tool.status >= 400 and tool.status in [429, 503]",
      "tool_failed and tool.error contains '429' and tool.http_status == 429",
    ],
    no: ["tool.status == 'success'", "tool.status >= 500", "tool.status != 'failed'", "tool.status not in ['error']"],
  },
);

table(
  "reads how a call ended",
  { end: ended(200, { result: { hits: [] } }) },
  {
    yes: [
      "tool.status == 'success' and tool.status == 'completed' and tool.status == 200",
      "tool.duration_ms == 12 and tool.tokens == 340 and tool.cost_usd == 0.005",
      "not tool.error and not tool.result.hits and $count(tool.result.hits) == 0",
    ],
  },
);

describe("cuts", () => {
  for (const [source, cuts] of [
    ["session.calls >= 10", [10]],
    ["session.calls == 5", [5, 6]],
    ["10 < (session.calls)", [11]],
    ["session.calls > 2.5 and session.calls <= '7'", [3, 8]],
    ["session.calls == 2.5", []],
    ["session.calls in [3, 4, 9]", [3, 5, 9, 10]],
    ["session.calls >= 0.8 * 50", [40]],
    ["session.calls >= 1e30", []],
    ["session.cost_usd >= 0.07", [70_000_000]],
    ["session.cost_usd > 1.1 or session.cost_cents >= 29", [290_000_000, 1_100_000_001]],
    ["tool_calls >= 10", [9]],
    ["session.calls % 10 == 0", undefined],
    ["session.calls >= 10 and session.calls > tool.params.n", undefined],
    ["cache.get('k{{session.calls}}') == 1 or session.calls > 3", undefined],
  ]) {
    test(`${source} has ${JSON.stringify(cuts)}`, async () => {
      const { reads } = await compile(source);
      assert.deepEqual(
        reads.counters.map((use) => use.cuts),
        [cuts],
      );
    });
  }
});

test("declares what it reads", async () => {
  const flags = async (source) =>
    Object.entries((await compile(source, "tool_end")).reads).flatMap(([name, value]) => (value === true ? name : []));
  assert.deepEqual(await flags("session.calls > 1"), []);
  assert.deepEqual(await flags("tool.params.a"), ["params"]);
  assert.deepEqual(await flags("tool.result.a"), ["end", "result"]);
  assert.deepEqual(await flags("cache.get(tenant.id)"), ["stored", "identity"]);
});

test("answers at once for a range it has seen, and still reads the counter with its cuts", async () => {
  const expression = await compile("session.tool_calls.web_search.count >= 10 or cache.get('b') == 'open'");
  const at = (count, stored) => scopeOf({ counters: { "tool_calls:web_search": count }, stored });
  assert.deepEqual([await expression.test(at(0)), await expression.test(at(10))], [false, true]);
  assert.equal(await expression.test(at(0, { b: "open" })), true);
  const scope = at(9);
  assert.equal(expression.test(scope), false);
  assert.deepEqual(scope.read, [["tool_calls:web_search", [10]]]);
  assert.equal(expression.test(at(11)), true);
  assert.equal(expression.test(at(3, { b: "open" })), true);
});

test("reads counters before it yields, so overlapping evaluations keep their own values", async () => {
  for (const source of ["session.calls >= 10", "session.calls % 2 == 0"]) {
    const expression = await compile(source);
    const live = { calls: 10 };
    const scope = scopeOf({ counters: live });
    const first = expression.test(scope);
    live.calls = 9;
    assert.deepEqual(await Promise.all([first, expression.test(scope)]), [true, false]);
  }
});

test("fails with the cause, but only if the failing comparison is reached", async () => {
  const expression = await compile("session.calls > 0 and tool.params.n > 5");
  assert.equal(await expression.test(scopeOf({ params: { n: "50abc" } })), false);
  await assert.rejects(async () => expression.test(scopeOf({ params: { n: "50abc" }, counters })), {
    message: "cannot compare text with a number",
  });
});

test("stops a runaway evaluation", async () => {
  // On a busy machine the second runs out before the stack does.
  await assert.rejects(answer("($f := function($n) { 1 + $f($n) }; $f(1))"), /stack|timeout/i);
  await assert.rejects(answer("($f := function($n) { $f($n) }; $f(1))"), /timeout/i);
  await assert.rejects(answer("$count([1..9000000]) > 0"), /sequence/i);
});

describe("rejects at load", () => {
  for (const [source, at, message] of [
    ["1 < session.cals", "session", /unknown variable "session.cals". Did you mean "session.calls"\?/],
    ["sesion.tool_calls.a.count > 1", "sesion", /Did you mean "session.tool_calls.a.count"/],
    ["session.tool_calls.web_search >= 1", "session", /Did you mean "session.tool_calls.web_search.count"/],
    ["session.tool_calls.web_search.cuont >= 1", "session", /Did you mean "session.tool_calls.web_search.count"/],
    ["session.tool_calls.*.count > 1", "session", /Did you mean "session.tool_calls.<tool>.count"/],
    ["tool.param.query == 'a'", "tool", /Did you mean "tool.params.query"/],
    ["session.cost > 1", "session", /Did you mean "session.cost_(usd|cents)"/],
    ["cost_usd > 1", "cost", /Did you mean "session.cost_usd"/],
    ["tool.params.depth == advanced", "advanced", /text goes in quotes/],
    ["tool.params.a[session.cals > 1]", "session", /Did you mean "session.calls"/],
    ["tool.status == 'error'", "tool", /known only at tool_end, not at tool_start/],
    ["turn_count > 3", "turn", /needs the conversation/],
    ["$lenght(tool.name) > 1", "$l", /unknown function "\$lenght". Did you mean "\$length"/],
    ["len(tool.name) > 1", "len", /Did you mean "\$length"/],
    ["contains(tool.name, 'a')", "contains", /Did you mean "\$contains"/],
    ["cache.gte('a')", "cache", /Did you mean "cache.get"/],
    ["cache.get()", "cache", /needs a key/],
    ...["$eval", "$now", "$millis", "$random", "$shuffle"].map((name) => [`1 and ${name}()`, name, /not allowed/]),
    ["$.session.calls > 1", "$", /every counter/],
    ["tool.params.a[$$.session]", "$$", /every counter/],
    ["$sum(**.count) > 1", "**", /every counter/],
    ["*.calls > 1", "*", /every counter/],
    ["$lookup(session, 'calls') > 1", "session", /unknown variable "session"/],
    ["session.calls > 'ten'", "session", /is a number, and "ten" is not/],
    ["1 < session.calls < 5", "< 5", /do not chain/],
    ["session.calls >=", ">=", /a value is missing after ">="/],
    ["session.calls => 5", ">", /a value is missing before/],
    ["session.calls > 1 AND true", "AND", /an operator is missing/],
    ["session.calls > 1 | true", "|", /use "\|\|"/],
    ["(session.calls > 1", "(", /never closed/],
    ["session.calls > 1) or (true", ")", /unexpected "\)"/],
    ["tool.name == 'a", "'", /never closed/],
    ["tool.name == “a”", "“", /straight quotes/],
    ["{{session.calls}} > 1", "{", /without "{{ }}"/],
    ["cache.get('a:' + tool.name)", "'", /"&" joins text/],
    ["tool.name == 'a\\d'", "'", /unknown escape/],
    ["tool.name contains /a(?=b)/", "/", /not valid RE2/],
    ["tool.name contains /a/s", "/", /only the flags/],
    ["true, false", ",", /Expected/],
    [" ", " ", /empty/],
  ]) {
    test(source, async () => {
      await assert.rejects(compile(source), (error) => {
        assert.ok(error instanceof ExpressionError, error);
        assert.match(error.message, message);
        assert.equal(error.offset, source.indexOf(at));
        return true;
      });
    });
  }

  test("a word that tool.status never is", async () => {
    await assert.rejects(compile("tool.status == 'eror'", "tool_end"), /"success", "error" or an HTTP status/);
  });

  test("a source too long or too deep to parse", async () => {
    await assert.rejects(compile("(".repeat(100_000)), /may have 2000 tokens/);
  });
});

test("nearest offers only a close name", () => {
  assert.equal(nearest("web_serch", ["web_fetch", "web_search"]), "web_search");
  assert.equal(nearest("ULR", ["url", "tool"]), "url");
  assert.equal(nearest("banana", ["url", "tool"]), undefined);
  assert.equal(nearest("x", ["y"]), undefined);
});

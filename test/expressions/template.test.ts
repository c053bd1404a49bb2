import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { compileTemplate, compileValue, ExpressionError } from "../../policies/expressions/index.ts";
import { ended, scopeOf } from "./scope.ts";

const start = { event: "tool_start" };
const params = { q: "cats", n: 3, a: ["x", { b: true }], nothing: null, blank: "" };
const scope = scopeOf({ params, counters: { usd: 70_000_000 }, stored: { k: "v", cats: 9 } });

test("renders variables, with missing ones empty and structures as JSON", () => {
  for (const [source, text] of [
    ["last:{{tool.params.q}}:{{ tool.params.n }}", "last:cats:3"],
    ["{{tool.params.a.0}} {{tool.params.a[1].b}} {{tool.params.a}}", 'x true ["x",{"b":true}]'],
    ["[{{tool.params.x.y}}{{tool.params.nothing}}{{tool.params.constructor}}{{tool.params.__proto__}}]", "[]"],
    ["{{session.cost_usd}} {{session.cost_cents}} {{session.tool_calls.web.search.count}}", "0.07 7 0"],
    ["{{tool.params.x ?? session.user_id ?? 'a }} b'}} {{tool.params.x ?? -1}}", "a }} b -1"],
    ["{{tool.params.q ?? 'b'}}|{{tool.params.blank ?? 'b'}}", "cats|"],
    ["{{cache.get('k')}} {{cache.get(tool.params.q)}}", "v 9"],
    [`{"a":{"n":{{tool.params.n}}}} {{{tool.params.n}}} {{'{{'}}`, '{"a":{"n":3}} {3} {{'],
  ]) {
    assert.equal(compileTemplate(source, start).render(scope), text);
  }
});

test("lists its values, so that a cache key with a hole can be told", () => {
  const template = compileTemplate("{{tool.params.q}}{{tool.params.x}}{{tool.params.nothing}}", start);
  assert.deepEqual(template.values(scope), ["cats", undefined, undefined]);
});

test("tool.status is a word, and tool.http_status the number", () => {
  const template = compileTemplate("{{tool.status}} {{tool.http_status}} {{tool.error}}", { event: "tool_end" });
  assert.equal(template.render(scopeOf({ end: ended(200) })), "success 200 ");
  assert.equal(template.render(scopeOf({ end: ended(503) })), "error 503 HTTP 503");
});

test("a value keeps the type of a lone variable, and declares what it reads", () => {
  const value = compileValue({ n: "{{tool.params.n}}", list: ["n={{session.calls}}", 1, "{{tool.params.x}}"] }, start);
  assert.deepEqual(value.render(scope), { n: 3, list: ["n=0", 1, ""] });
  assert.equal(value.reads.params, true);
  assert.deepEqual(value.reads.counters, [{ counter: { kind: "calls" }, cuts: undefined }]);
});

test("only on_miss knows the notice", () => {
  const body = compileValue({ answer: "{{notice.message}}" }, { event: "on_miss" });
  assert.deepEqual(body.render(scopeOf({ params: { notice: { message: "spent" } } })), { answer: "spent" });
  assert.throws(() => compileTemplate("{{notice.message}}", start), /unknown variable/);
});

test("points at each mistake", () => {
  for (const [source, offset, message] of [
    ["ab {{tool.prams.q}}", 5, /Did you mean "tool.params.q"/],
    ["{{tool.result}}", 2, /only at tool_end/],
    ["ab {{tool.name", 3, /no closing/],
    ["ab {{tool.name} isn't", 3, /no closing/],
    ["{{}}", 2, /holds a variable/],
    ["{{session.calls + 1}}", 16, /holds a variable/],
    ["{{tool.name ?? }}", 15, /holds a variable/],
    ["{{1e999}}", 2, /too large/],
  ]) {
    assert.throws(() => compileTemplate(source, start), { name: "ExpressionError", offset, message }, source);
  }
});

test("what callers send is never read as a template", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "}", "}}", "'", "$&", "\n", "é", "{ ") });
  const sent = fc.oneof(fc.string({ unit: "binary" }), fc.constant("{{session.id}}"));
  fc.assert(
    fc.property(text, text, sent, (before, after, q) => {
      const template = compileTemplate(`${before}{{tool.params.q}}${after}`, start);
      assert.equal(template.render(scopeOf({ params: { q } })), before + q + after);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("any source either renders or is refused with a position", () => {
  const pieces = [
    "{{",
    "}}",
    "{",
    "}",
    "tool.params",
    ".q",
    ".0",
    "??",
    "'",
    "\\",
    " ",
    "cache.get",
    "(",
    ")",
    "-",
    "1",
  ];
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...pieces), maxLength: 8 }), (inside) => {
      const source = `{{${inside}}}`;
      try {
        assert.equal(typeof compileTemplate(source, start).render(scope), "string");
      } catch (error) {
        assert.ok(error instanceof ExpressionError && error.offset <= source.length, error);
      }
    }),
    { seed: 2, numRuns: 3000 },
  );
});

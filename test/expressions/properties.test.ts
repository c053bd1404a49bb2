import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { compileExpression, ExpressionError } from "../../policies/expressions/index.ts";
import { scopeOf } from "./scope.ts";

const compile = (source) => compileExpression(source, { event: "tool_start" });

/** A condition as its source, how tightly that binds, and its meaning in plain JavaScript. */
const operators = [
  [["==", "=", "==="], (a, b) => a === b],
  [["!=", "!=="], (a, b) => a !== b],
  [["<"], (a, b) => a < b],
  [["<="], (a, b) => a <= b],
  [[">"], (a, b) => a > b],
  [[">="], (a, b) => a >= b],
].flatMap(([spellings, compare]) => spellings.map((spelling) => [spelling, compare]));

const quantities = [
  ["session.calls", 1, (facts) => facts.counters.calls],
  ["session.tool_calls.web.search.count", 1, (facts) => facts.counters["tool_calls:web_search"]],
  ["session.cost_usd", 100, (facts) => facts.counters.usd / 1e7],
  ["session.cost_cents", 1, (facts) => facts.counters.usd / 1e7],
  ["tool.params.n", 1, (facts) => Number(facts.params.n)],
];

const space = fc.constantFrom("", " ", "\n  ");
const comparison = fc
  .tuple(fc.constantFrom(...quantities), fc.constantFrom(...operators), fc.nat(8), fc.boolean(), space)
  .map(([[name, scale, read], [spelling, compare], n, flipped, gap]) => ({
    source: (flipped ? [n / scale, spelling, name] : [name, spelling, n / scale]).join(gap),
    power: 4,
    means: (facts) => (flipped ? compare(n, read(facts)) : compare(read(facts), n)),
  }));

const literal = fc.constantFrom("a == b", "x && not y", "(", "|| contains").map((text) => ({
  source: `cache.get("k") == '${text}'`,
  power: 4,
  means: (facts) => facts.stored.k === text,
}));

const within = (part, power) => (part.power < power ? `(${part.source})` : part.source);
const joined = (parts, spellings, power, join) =>
  fc.tuple(parts, fc.constantFrom(...spellings), parts).map(([left, spelling, right]) => ({
    source: within(left, power) + spelling + within(right, power),
    power,
    means: (facts) => join(left.means(facts), right.means(facts)),
  }));

const { condition } = fc.letrec((tie) => ({
  condition: fc.oneof(
    { maxDepth: 3 },
    fc.oneof({ arbitrary: comparison, weight: 5 }, { arbitrary: literal, weight: 1 }),
    joined(tie("condition"), [" or ", "||"], 1, (a, b) => a || b),
    joined(tie("condition"), [" and ", "&&"], 2, (a, b) => a && b),
    fc.tuple(fc.constantFrom("not ", "!"), tie("condition")).map(([spelling, part]) => ({
      source: spelling + within(part, 3),
      power: 3,
      means: (facts) => !part.means(facts),
    })),
  ),
}));

const facts = fc.record({
  counters: fc.record({
    calls: fc.nat(9),
    "tool_calls:web_search": fc.nat(9),
    usd: fc.tuple(fc.nat(9), fc.constantFrom(-1, 0, 1)).map(([cents, off]) => Math.max(0, cents * 1e7 + off)),
  }),
  params: fc.record({ n: fc.option(fc.oneof(fc.nat(9), fc.nat(9).map(String)), { nil: undefined }) }),
  stored: fc.record({ k: fc.constantFrom("a == b", "(", undefined) }),
});

test("every spelling means what it reads as, whether the answer is computed or remembered", async () => {
  let remembered = 0;
  await fc.assert(
    fc.asyncProperty(condition, fc.array(facts, { minLength: 12, maxLength: 12 }), async ({ source, means }, all) => {
      const expression = await compile(source);
      // A variable that is not compared with a constant keeps an expression from remembering.
      const forgetful = await compile(`(${source}) and session.id`);
      for (const each of all) {
        const answer = expression.test(scopeOf(each));
        if (typeof answer === "boolean") remembered++;
        assert.equal(await answer, means(each), source);
        const fresh = forgetful.test(scopeOf(each));
        assert.ok(fresh instanceof Promise);
        assert.equal(await fresh, means(each), source);
      }
    }),
    { seed: 3, numRuns: 150 },
  );
  assert.ok(remembered > 500, `only ${remembered} answers were remembered`);
});

test("the answer never changes between two cuts", async () => {
  await fc.assert(
    fc.asyncProperty(condition, facts, async ({ source, means }, base) => {
      for (const { counter, cuts } of (await compile(source)).reads.counters) {
        const name = counter.tool ? `${counter.kind}:${counter.tool}` : counter.kind;
        const at = (amount) => means({ ...base, counters: { ...base.counters, [name]: amount } });
        const now = base.counters[name];
        assert.equal(at(cuts.findLast((cut) => cut <= now) ?? 0), at(now), source);
        assert.equal(at((cuts.find((cut) => cut > now) ?? 1e12) - 1), at(now), source);
      }
    }),
    { seed: 4, numRuns: 300 },
  );
});

test("a dollar amount cuts at exactly its nanodollars", async () => {
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 1e9 }), async (microdollars) => {
      const { reads } = await compile(`session.cost_usd >= ${(microdollars / 1e6).toFixed(6)}`);
      assert.deepEqual(reads.counters[0].cuts, [microdollars * 1000]);
    }),
    { seed: 5, numRuns: 200 },
  );
});

test("any source is refused with a position, or reads only the counters it declares", async () => {
  const pieces =
    `session.calls tool.params.a session cache.get 'a' 1 == > && not in contains ( ) [ ] { } . , ? : ?? * **
    $ $x := ; $count function - / /a/ % @ ^ ~> " \\ §0`.split(/\s+/);
  let compiled = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom(...pieces), { maxLength: 6 }), space, async (parts, gap) => {
      const source = `tool.params.a ${parts.join(gap)}`;
      const expression = await compile(source).catch((error) => {
        assert.ok(error instanceof ExpressionError && error.offset < source.length, error);
        assert.doesNotMatch(error.message, /§\w/);
      });
      if (!expression) return;
      compiled++;
      const scope = scopeOf({ params: { a: [1, { b: 2 }] } });
      const answer = await Promise.resolve(expression.test(scope)).catch((error) => error);
      assert.ok(typeof answer === "boolean" || answer instanceof Error);
      assert.equal(scope.read.length > 0, expression.reads.counters.length > 0);
    }),
    { seed: 6, numRuns: 3000 },
  );
  assert.ok(compiled > 100);
});

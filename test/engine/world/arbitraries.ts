/** Random policies, as the plain data that their YAML holds, and random traffic for them. */

import fc from "fast-check";

export const CENT = 10_000_000;
export const WINDOW_MS = { "1s": 1000, "1m": 60_000, "10d": 864_000_000 };

/** For a longer search: SPENDGATE_RUNS=5000 SPENDGATE_SEED=2 */
export function search(quickRuns) {
  return { numRuns: Number(process.env.SPENDGATE_RUNS ?? quickRuns), seed: Number(process.env.SPENDGATE_SEED ?? 1) };
}

export const maybe = (arbitrary, odds = 2) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: odds }, { arbitrary, weight: 1 });
export const count = fc.integer({ min: 1, max: 8 });
const price = fc.constantFrom(0.01, 0.02, 0.03, 0.05, 0);
const url = "http://127.0.0.1:9";

/** Each upstream's shapes, with the tool names that the gateway could give its calls. */
const shapes = {
  web: fc.oneof(
    price.map((cost_usd) => [{ url, tool: "web.search", cost_usd }, ["web.search"]]),
    fc.tuple(price, price).map(([search, fetch]) => [
      {
        url,
        tools: { "web.fetch": { match: "GET /f", cost_usd: fetch }, "web.search": { match: "/*", cost_usd: search } },
      },
      ["web.search", "web.fetch"],
    ]),
    fc
      .tuple(price, maybe(price, 1))
      .map(([search, cost_usd]) => [
        { url, cost_usd, tools: { "web.search": { match: "GET /s", cost_usd: search } } },
        ["web.search", "Web__Search", "web.fetch", "kit.draw", "unheard.of"],
      ]),
  ),
  kit: fc
    .tuple(price, maybe(price, 1))
    .map(([draw, cost_usd]) => [
      { url, protocol: "mcp", cost_usd, tools: { draw: { cost_usd: draw } } },
      ["kit.draw", "kit.other"],
    ]),
  llm: fc.constant([{ url, protocol: "anthropic" }, ["llm.messages", "llm.chat"]]),
};

const tool = fc.constantFrom("web.search", "web.fetch", "kit.draw", "web.*", "kit.*", "web.search|kit.draw");
const window = fc.oneof(
  fc.record({ window: fc.constantFrom(...Object.keys(WINDOW_MS)) }),
  fc.record({ window: fc.constantFrom("day", "week", "month"), timezone: fc.constantFrom("UTC", "Asia/Tokyo") }),
);
const amounts = { calls: (n) => n, concurrent: (n) => n, tokens: (n) => n * 100, usd: (n) => (n * 3) / 100 };

export const limit = fc.record({
  per: fc.constantFrom("session", "session", "tenant", "global", "run"),
  unit: fc.constantFrom("calls", "calls", "usd", "usd", "tokens", "concurrent"),
  size: count,
  override: maybe(count),
  window: maybe(window, 1),
  tool: maybe(tool),
  upstream: maybe(fc.nat(2), 4),
  wait: maybe(fc.constantFrom("2s", "60s"), 1),
  shadow: maybe(fc.constant(true), 9),
});

/** `holds` is what the condition means. Each only becomes truer as a session's counts rise. */
const condition = fc.oneof(
  count.map((n) => ({
    expr: `session.tool_calls.web_search.count >= ${n}`,
    holds: ({ searches }) => searches >= n,
  })),
  count.map((n) => ({ expr: `session.calls > ${n}`, holds: ({ calls }) => calls > n })),
  count.map((n) => ({ expr: `not (session.cost_cents < ${2 * n})`, holds: ({ usd }) => usd >= 2 * n * CENT })),
  count.map((n) => ({ expr: `session.calls * 2 >= ${n}`, holds: ({ calls }) => calls * 2 >= n })),
  count.map((n) => ({
    expr: `session.calls >= ${n} && tool.params.deep`,
    holds: ({ calls, deep }) => calls >= n && deep,
  })),
  count.map((n) => ({
    expr: `session.calls >= ${n} || tool.params.deep`,
    holds: ({ calls, deep }) => calls >= n || deep,
  })),
);

const gate = fc.record({
  condition,
  tool: maybe(tool, 1),
  leak: maybe(fc.constantFrom({ shadow: true }, { max_fires: 2 }, { cooldown: 30 }), 3),
});

const quota = fc.record({
  unit: fc.constantFrom("calls", "calls", "concurrent"),
  max: count,
  window: fc.constantFrom("1s", "1m", "10d"),
});

/** What `policyOf` makes a policy from. */
export const sketches = fc.record({
  web: shapes.web,
  kit: maybe(shapes.kit),
  llm: maybe(shapes.llm, 1),
  limits: fc.array(limit, { maxLength: 4, size: "max" }),
  gates: fc.array(gate, { maxLength: 2 }),
  quota: maybe(quota, 3),
  keyed: fc.boolean(),
});

export const policies = sketches.map((sketch) => policyOf(sketch));

/** `document` is the policy. The rest says what it means, for a model that shares no code with the engine. */
export function policyOf({ limits: drawnLimits, gates: drawnGates, quota, keyed, ...drawn }, settings = {}) {
  const served = Object.entries(drawn).filter(([, shape]) => shape);
  const upstreams = Object.fromEntries(served.map(([name, [upstream]]) => [name, upstream]));
  const written = drawnLimits.map(({ unit, size, override, window, upstream, wait, name = "limit", ...rest }, i) => ({
    ...rest,
    ...(unit === "concurrent" ? {} : window),
    id: `${name}_${i}`,
    unit,
    max: amounts[unit](size),
    max_wait: unit === "concurrent" || window ? wait : undefined,
    acme: override && rest.per !== "global" ? amounts[unit](override) : undefined,
    upstream: unit === "tokens" ? undefined : served[upstream]?.[0],
  }));
  const limits = written.filter((one) => mayCount(one, served));
  const gates = drawnGates.map((one, i) => ({ ...one, id: `gate_${i}` }));
  const overrides = Object.fromEntries(limits.map(({ id, acme }) => [id, acme]));
  const keys = (name) => (keyed ? [`key-of-${name}`] : undefined);
  const document = {
    execution: { hooks: gates.map(hookOf) },
    gateway: {
      session_ttl: "365d",
      ...settings,
      upstreams,
      tenants: { acme: { keys: keys("acme"), limits: overrides }, beta: { keys: keys("beta"), weight: 1 } },
      limits: limits.map(({ unit, max, acme, ...rest }) => ({ ...rest, [unit]: max })),
    },
  };
  if (quota) {
    const { unit, max } = quota;
    const window = unit === "concurrent" ? undefined : quota.window;
    upstreams.web = { ...upstreams.web, quota: { id: "quota", [unit]: max, window } };
    limits.push({ id: "quota", per: "global", upstream: "web", unit, max, window });
  }
  const targets = served.flatMap(([upstream, [, names]]) => names.map((name) => ({ upstream, name })));
  return { document, limits, gates, targets, tenants: keyed ? ["acme", "beta"] : ["acme", "beta", "walk-in"] };
}

/** A limit on a tool that no call can be is a mistake, and does not load. */
function mayCount({ tool = "*", upstream }, served) {
  const mayName = ([shape, names]) =>
    !(shape.protocol || shape.tool) || tool.split("|").some((name) => names.includes(name));
  return tool.includes("*") || served.some(([name, shape]) => (upstream ?? name) === name && mayName(shape));
}

function hookOf({ id, condition, tool, leak }) {
  const expression = { type: "expression", expr: condition.expr };
  return {
    id,
    on: "tool_start",
    condition: tool ? { type: "all_of", conditions: [{ type: "tool_name", match: tool }, expression] } : expression,
    action: { type: "gate", reason: "gated" },
    ...leak,
  };
}

const IN_RUNS = [
  { session: "s2", run: "r1" },
  { session: "s2", run: "r2" },
  { session: "s2", run: "r3" },
  { session: "s3", run: "r1" },
];

/** `lag` is how many turns of the microtask queue each commit takes to reach the store. */
export const arrival = fc.record({
  target: fc.nat(20),
  tenant: fc.constantFrom(0, 0, 0, 1, 2),
  // Runs may span sessions, and a session may mix calls that name a run with calls that don't.
  caller: fc.constantFrom(...[0, 0, 0, 1, 2].map((n) => ({ session: `s${n}` })), ...IN_RUNS),
  deep: fc.constantFrom(false, false, true),
  hold: fc.integer({ min: 1, max: 4 }),
  copies: fc.constantFrom(1, 1, 2, 6),
  gateway: fc.nat(1),
  lag: fc.nat(12),
});

/** `share` is the part of its hold that a model call really used. */
export const ending = fc.record({
  pick: fc.nat(20),
  share: fc.constantFrom(1, 1, 0.5, 0.1),
  unsent: maybe(fc.constant(true), 6),
});

/** Within a few days of the end of a month, in UTC and in Tokyo. */
export const startMs = fc.integer({ min: Date.UTC(2027, 0, 29), max: Date.UTC(2027, 1, 1) });

/** In each step the clock moves, and then calls arrive and end all at once. */
export const traffic = fc.record({
  startMs,
  steps: fc.array(
    fc.record({
      afterMs: fc.oneof(
        fc.constantFrom(0, 0, 999, 1000, 1032, 59_999, 62_000),
        fc.nat(1100),
        fc.nat(65_000),
        fc.nat(4 * 86_400_000),
      ),
      arrivals: fc.array(arrival, { minLength: 1, maxLength: 3 }),
      endings: fc.array(ending, { maxLength: 6 }),
    }),
    { minLength: 1, maxLength: 24, size: "max" },
  ),
});

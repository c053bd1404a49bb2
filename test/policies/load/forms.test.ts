import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { parse, stringify } from "yaml";
import { PolicyError } from "../../../policies/load/errors.ts";
import { exampleEnv, examples, failure, load, meaning } from "./support.ts";

const quoteAll = (key, value) =>
  key !== "body" && key !== "value" && typeof value === "number" ? String(value) : value;

const forms = {
  "CRLF line ends": (text) => text.replaceAll("\n", "\r\n"),
  "CR line ends": (text) => text.replaceAll("\n", "\r"),
  "a byte-order mark": (text) => `\uFEFF${text}`,
  "no final line break": (text) => text.trimEnd(),
  "trailing spaces": (text) => text.replaceAll("\n", "  \n"),
  "document markers": (text) => `---\n${text}...\n`,
  "an empty document after it": (text) => `${text}---\n`,
  "a YAML 1.1 directive, which makes a bare on true": (text) => `%YAML 1.1\n---\n${text}`,
  "on in quotes": (text) => text.replaceAll(" on: ", ' "on": '),
  "on saved as true": (text) => text.replaceAll(" on: ", " true: "),
  "event for on": (text) => text.replaceAll(" on: ", " event: "),
  "Digitorn's other event names": (text) =>
    text.replaceAll("on: tool_start", "on: pre_tool_use").replaceAll("on: tool_end", "on: post_tool_use"),
  "runtime for execution": (text) => text.replace(/^execution:/m, "runtime:"),
  "quoted numbers": (text) => JSON.stringify(parse(text), quoteAll),
  "JSON on one line": (text) => JSON.stringify(parse(text)),
  "JSON indented with tabs": (text) => JSON.stringify(parse(text), null, "\t"),
  "another indentation": (text) => stringify(parse(text), { indent: 4, indentSeq: false, lineWidth: 30 }),
  "unquoted variables": (text) => text.replace(/: "(\{\{[^}]*\}\})"$/gm, ": $1"),
};

for (const [form, rewrite] of Object.entries(forms)) {
  test(`every example means the same with ${form}`, async () => {
    for (const { name, text } of examples) {
      const [clean, saved] = await Promise.all([text, rewrite(text)].map((one) => load(one, { env: exampleEnv })));
      assert.deepEqual(meaning(saved), meaning(clean), name);
    }
  });
}

test("anchors and merge keys mean what they expand to, and a key beside a merge wins", async () => {
  const reused = await load(`
defaults: &defaults
  limits: &hourly { per: session, window: 1h, calls: 5 }
x-tenant: &tenant { per: tenant, max_wait: 1s }
gateway:
  limits:
    - { <<: *hourly, id: a }
    - { calls: 50, <<: [*tenant, *hourly], id: b }
`);
  const spelt = await load(`
gateway:
  limits:
    - { id: a, per: session, window: 1h, calls: 5 }
    - { id: b, per: tenant, window: 1h, calls: 50, max_wait: 1s }
`);
  assert.deepEqual(meaning(reused), meaning(spelt));
});

test("amounts, durations, sizes and switches may be typed in the usual ways", async () => {
  const { limits, settings } = await load(`
gateway:
  shadow: yes
  trust_network: "False"
  session_ttl: 1.5 hours
  drain_timeout: 0.25
  cache: { ttl: 10min, max_size: 1.5 GB }
  limits:
    - { id: a, per: session, usd: $1.10, warn_at: 80% }
    - { id: b, per: session, tokens: 1_000_000, window: 90 }
    - { id: c, per: session, tokens: 1e6, window: 1.1s }
`);
  assert.deepEqual(
    limits.map(({ max, warnAt, window }) => [max, warnAt, window?.ms]),
    [
      [1_100_000_000, 0.8, undefined],
      [1e6, undefined, 90_000],
      [1e6, undefined, 1100],
    ],
  );
  const { shadow, trustNetwork, sessionTtlMs, drainTimeoutMs, cache } = settings;
  assert.deepEqual(
    [shadow, trustNetwork, sessionTtlMs, drainTimeoutMs, cache.ttlMs, cache.maxBytes],
    [true, false, 5_400_000, 250, 600_000, 1.5e9],
  );
});

test("text that looks like a number, a date or a switch keeps its spelling", async () => {
  const { tenants, upstreams } = await load(`
gateway:
  tenants:
    007: { keys: 123456789012345678901234567890 }
    no: { keys: [1e5] }
    __proto__: {}
  upstreams:
    api: { url: "https://api.test", headers: { version: 1.10, date: 2023-06-01, beta: true } }
`);
  assert.deepEqual(
    [...tenants].map(([id, { keys }]) => [id, ...keys]),
    [["007", "123456789012345678901234567890"], ["no", "1e5"], ["__proto__"]],
  );
  assert.deepEqual([...upstreams[0].headers.values()], ["1.10", "2023-06-01", "true"]);
});

test("a block whose lines are all commented out is empty", async () => {
  const policy = await load("gateway:\n  limits:\n    # - {}\n  tenants:\n  cache:\nexecution:\n  hooks:\nagents:\n");
  assert.deepEqual(meaning(policy), meaning(await load({})));
});

test("a mistake has the same position with CRLF and a byte-order mark", async () => {
  const text = "gatway: {}\ngateway:\n  shadw: true\n";
  assert.equal(await failure(`\uFEFF${text.replaceAll("\n", "\r\n")}`), await failure(text));
});

test("aliases that multiply are refused", async () => {
  const levels = Array.from({ length: 12 }, (_, n) => `l${n + 1}: &l${n + 1} [${Array(9).fill(`*l${n}`)}]`);
  assert.match(
    await failure(`l0: &l0 x\n${levels.join("\n")}`),
    /^app\.yaml:8:\d+: aliases make this file more than 16 MiB/,
  );
});

test("thousands of tenants may share an anchor", async () => {
  const tenants = Array.from({ length: 3000 }, (_, n) => `    t${n}: { <<: *plan, keys: k${n} }`);
  const policy = await load(`x-plan: &plan { weight: 2 }\ngateway:\n  tenants:\n${tenants.join("\n")}`);
  assert.deepEqual(policy.tenants.get("t2999"), { keys: ["k2999"], weight: 2 });
});

test("deep nesting is refused, written out or through aliases", async () => {
  const chain = Array.from({ length: 70 }, (_, n) => `l${n + 1}: &l${n + 1} [*l${n}]`).join("\n");
  const nested = (depth) => `a: ${"[".repeat(depth)}${"]".repeat(depth)}`;
  for (const text of [nested(70), nested(20_000), `l0: &l0 x\n${chain}`]) {
    assert.match(await failure(text), /^app\.yaml:\d+:\d+: this is nested more than 64 levels deep/);
  }
  await load(nested(60));
});

test("a damaged example loads or gets positioned mistakes, and never crashes the loader", async () => {
  const junk = fc.constantFrom(
    "",
    "null",
    "[]",
    "{}",
    "[1]",
    "{ a: 1 }",
    "-1",
    "true",
    '"*"',
    "'{{'",
    "[[]]",
    "[null]",
    "? [a]",
    "&a",
    "''",
  );
  const damage = fc.tuple(fc.constantFrom(...examples), fc.nat(), junk, fc.boolean());
  await fc.assert(
    fc.asyncProperty(damage, async ([{ text }, place, value, dropRest]) => {
      const lines = text.split("\n").filter((line) => /^[^#]*\w:/.test(line));
      const at = place % lines.length;
      const indent = lines[at].search(/\w/);
      const next = lines.findIndex((line, n) => n > at && line.search(/\w/) <= indent);
      lines.splice(at, dropRest || next < 0 ? lines.length : next - at, lines[at].replace(/:.*/, `: ${value}`));
      await load(lines.join("\n"), { env: exampleEnv }).catch((error) => {
        if (!(error instanceof PolicyError)) throw error;
        for (const line of error.message.split("\n")) assert.match(line, /^app\.yaml:\d+:\d+: /);
      });
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test("a file of over a million tokens is refused", async () => {
  assert.match(await failure("#\n".repeat(500_001)), /^app\.yaml:500001:\d+: this file has over a million YAML tokens/);
});

test("a mistake that is repeated throughout a file is listed fifty times at most", async () => {
  const tenants = Array.from({ length: 80 }, (_, n) => `    t${n}: { wieght: 2 }`);
  const lines = (await failure(`gateway:\n  tenants:\n${tenants.join("\n")}`)).split("\n");
  assert.deepEqual([lines.length, lines.at(-1)], [51, "... and more"]);
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gateway, tempDir } from "../support/gateway.ts";
import { api, chat, fleet, policyFor, provider, search, searches, stores } from "../support/observe.ts";
import { until } from "../support/until.ts";

for (const kind of stores) {
  test(`a session's block holds on every gateway until it is lifted, on ${kind.name}`, kind.options, async (t) => {
    const up = await provider(t);
    const { a, b } = await fleet(t, kind, policyFor(up));
    const who = { tenant: "acme", session: "loop" };
    await search(b, "acme", "loop");
    assert.equal((await api(a, "block", who)).json.message, 'Blocked session "loop" of tenant "acme".');

    const refused = await search(b, "acme", "loop");
    assert.deepEqual([refused.status, refused.json.spendgate.status, up.seen.length], [403, "blocked", 1]);
    assert.equal((await search(b, "acme", "another")).status, 200);
    assert.equal((await search(b, "zeta", "loop")).status, 200);
    assert.equal((await api(b, "session?tenant=acme&session=loop")).json.blocked, true);

    await api(a, "unblock", who);
    assert.equal((await search(b, "acme", "loop")).status, 200);
    assert.match((await api(a, "unblock", who)).json.message, /^There was no block/);
  });

  test(`a tenant's block stops its old and new sessions, on ${kind.name}`, kind.options, async (t) => {
    const { a, b } = await fleet(t, kind, policyFor(await provider(t)));
    await search(b, "acme", "old");
    assert.equal((await api(a, "block", { tenant: "acme" })).status, 200);
    for (const session of ["old", "new"]) assert.equal((await search(b, "acme", session)).status, 403);
    assert.equal((await search(b, "zeta", "old")).status, 200);
    assert.match((await api(a, "unblock", { tenant: "acme", session: "old" })).json.message, /tenant is still blocked/);
    await api(a, "unblock", { tenant: "acme" });
    assert.equal((await search(b, "acme", "old")).status, 200);
  });

  test(
    `a grant gives exactly that many calls past a hook, and spend stays true, on ${kind.name}`,
    kind.options,
    async (t) => {
      const up = await provider(t);
      const { a, b } = await fleet(t, kind, policyFor(up));
      await searches(12, b, "acme", "loop");
      for (const calls of [2, 1]) await api(a, "grant", { tenant: "acme", session: "loop", calls });
      await Promise.all([searches(4, a, "acme", "loop"), searches(4, b, "acme", "loop")]);
      assert.equal(up.seen.length, 13);
      const { json } = await api(a, "session?tenant=acme&session=loop");
      assert.deepEqual([json.calls, json.usd, json.granted], [13, 0.065, { calls: 3, tokens: 0, usd: 0 }]);
      assert.deepEqual(json.tools, [{ tool: "web.search", calls: 13, tokens: 0, usd: 0.065, consecutive_failures: 0 }]);
    },
  );

  test(`a grant of dollars raises one session's limit, on ${kind.name}`, kind.options, async (t) => {
    const up = await provider(t);
    const { a, b } = await fleet(t, kind, policyFor(up, { limits: [{ id: "bill", per: "session", usd: 0.01 }] }));
    await searches(3, b, "acme", "loop");
    await api(a, "grant", { tenant: "acme", session: "loop", usd: 0.015 });
    const passed = async (session) =>
      (await searches(5, b, "acme", session)).filter(
        ({ headers }) => !headers["cache-status"] && !headers["x-should-retry"],
      ).length;
    assert.deepEqual([await passed("loop"), await passed("another"), up.seen.length], [3, 2, 7]);
  });

  test(`sessions are ranked by dollars unless another unit is asked for, on ${kind.name}`, kind.options, async (t) => {
    const { a, b } = await fleet(t, kind, policyFor(await provider(t)));
    await searches(3, a, "acme", "searcher");
    await chat(b, "zeta", "writer", { input: 500_000, output: 0 });
    const ranks = async (query) =>
      (await api(a, `sessions${query}`)).json.sessions.map(({ session, runaway }) => [session, runaway]);
    await until(async () => (await ranks("")).length === 2);
    assert.deepEqual(await ranks(""), [
      ["writer", true],
      ["searcher", false],
    ]);
    assert.deepEqual(await ranks("?unit=calls&count=1"), [["searcher", false]]);
    assert.deepEqual(await ranks("?unit=tokens"), [["writer", true]]);
  });
}

test("a block holds in shadow mode too", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t)), shadow: true });
  await search(g, "acme", "s");
  await api(g, "block", { tenant: "acme", session: "s" });
  assert.equal((await search(g, "acme", "s")).status, 403);
});

test("blocks and grants outlive a restart", async (t) => {
  const options = { config: policyFor(await provider(t)), store: tempDir(t) };
  const first = await gateway(t, options);
  for (const tenant of ["acme", "zeta"]) await search(first, tenant, "s");
  await api(first, "grant", { tenant: "acme", session: "s", calls: 5 });
  await api(first, "block", { tenant: "acme", session: "s" });
  await api(first, "block", { tenant: "zeta" });
  await first.close();
  const second = await gateway(t, options);
  for (const tenant of ["acme", "zeta"]) assert.equal((await search(second, tenant, "s")).status, 403);
  assert.equal((await api(second, "session?tenant=acme&session=s")).json.granted.calls, 5);
});

test("a mistyped name changes nothing and gets a suggestion, unless forced", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t)) });
  await search(g, "acme", "nightly-42");
  const cases = [
    [
      "block",
      { tenant: "acme", session: "nigthly-42" },
      /no live session "nigthly-42". Did you mean "nightly-42" of tenant "acme"/,
    ],
    ["grant", { tenant: "default", session: "nightly-42", calls: 1 }, /Did you mean "nightly-42" of tenant "acme"/],
    ["block", { tenant: "acne" }, /tenant "acne" is not in the policy.*Did you mean "acme"/],
  ];
  for (const [event, body, message] of cases) {
    const { status, json } = await api(g, event, body);
    assert.equal(status, 404);
    assert.match(json.error, message);
  }
  assert.equal((await api(g, "sessions")).json.sessions_active, 1);
  assert.equal((await search(g, "acne", "s")).status, 200);

  await api(g, "block", { tenant: "acme", session: "not-yet", force: true });
  assert.equal((await search(g, "acme", "not-yet")).status, 403);
});

test("bad input is refused with its cause", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t)) });
  const who = { tenant: "acme", session: "s", force: true };
  const cases = [
    ["block", { ...who, session: "a\tb" }, /session has a control character/],
    ["block", { ...who, tenant: "x".repeat(257) }, /tenant is longer than 256/],
    ["block", { ...who, session: "" }, /session is empty/],
    ["block", { tenant: "acme", sesion: "s" }, /sesion/],
    ["block", { session: "s" }, /tenant must be given/],
    ["grant", who, /needs calls, tokens or usd/],
    ["grant", { tenant: "acme", calls: 1 }, /session must be given/],
    ["grant", { ...who, calls: -1 }, /calls must be a whole number/],
    ["grant", { ...who, calls: 1.5 }, /calls must be a whole number/],
    ["grant", { ...who, usd: 1e300 }, /usd must be dollars/],
    ["sessions?unit=euros", undefined, /unit must be calls, tokens or usd/],
    ["sessions?count=101", undefined, /count must be a whole number from 1 to 100/],
    ["report?month=2026-13", undefined, /month must be a year and month/],
  ];
  for (const [path, body, message] of cases) {
    const { status, json } = await api(g, path, body);
    assert.equal(status, 400, path);
    assert.match(json.error, message);
  }
  assert.equal((await api(g, "block", { ...who, pad: "x".repeat(20_000) })).status, 413);
  assert.equal((await api(g, "block?tenant=acme")).status, 405);
  assert.equal((await api(g, "sessions")).json.sessions_active, 0);
});

test("each action gets a line in the audit log", async (t) => {
  const audit = join(tempDir(t), "audit.jsonl");
  const g = await gateway(t, { config: policyFor(await provider(t), { audit }) });
  await search(g, "acme", "s");
  await api(g, "block", { tenant: "acme", session: "typo" });
  await api(g, "block", { tenant: "acme" });
  await api(g, "unblock", { tenant: "acme" });
  await api(g, "grant", { tenant: "acme", session: "s", usd: 0.5 });
  await g.close();
  const lines = readFileSync(audit, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    lines
      .filter(({ event }) => /block|grant/.test(event))
      .map(({ event, details: { tenant, session, usd } }) => [event, tenant, session, usd]),
    [
      ["block", "acme", undefined, undefined],
      ["unblock", "acme", undefined, undefined],
      ["grant", "acme", "s", 0.5],
    ],
  );
});

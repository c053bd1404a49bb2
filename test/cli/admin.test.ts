import assert from "node:assert/strict";
import { test } from "node:test";
import { gateway } from "../support/gateway.ts";
import { chat, policyFor, provider, search, searches } from "../support/observe.ts";
import { deadUrl } from "../support/ports.ts";
import { run } from "../support/process.ts";
import { upstream } from "../support/upstream.ts";

async function operated(t, env = {}) {
  const g = await gateway(t, { config: policyFor(await provider(t)), env });
  const cli = (...args) => run(args, { env: { SPENDGATE_ADMIN: new URL(g.adminUrl).host, ...env } });
  return { g, cli };
}

test("an operator finds a runaway session, blocks it, frees it and grants it more", async (t) => {
  const { g, cli } = await operated(t, { SPENDGATE_ADMIN_TOKEN: "s3cret" });
  await searches(10, g, "acme", "loop");
  await search(g, "acme", "calm");
  assert.match((await cli("sessions")).stdout, /^acme +loop +10 +0 +\$0\.05 +90\.9% +runaway$/m);

  assert.equal((await cli("block", "loop", "--tenant", "acme")).stdout, 'Blocked session "loop" of tenant "acme".\n');
  assert.equal((await search(g, "acme", "loop", "new")).status, 403);
  assert.match(
    (await cli("grant", "loop", "--tenant", "acme", "--calls", "1")).stdout,
    /1 more call to .* still blocked/,
  );
  assert.equal(JSON.parse((await cli("unblock", "loop", "--tenant", "acme", "--json")).stdout).event, "unblock");
  assert.equal((await search(g, "acme", "loop", "new")).status, 200);
  assert.match((await cli("sessions", "loop", "--tenant", "acme")).stdout, /web\.search +11 .*\(granted\) +1 /s);

  const { code, stderr } = await run(["sessions", "--admin", g.adminUrl]);
  assert.equal(code, 1);
  assert.match(stderr, /set SPENDGATE_ADMIN_TOKEN/);
});

test("callers' names stay text in a spreadsheet and in a terminal", async (t) => {
  const { g, cli } = await operated(t);
  await search(g, '=HYPERLINK("x","y")', "s");
  await chat(g, "@sum", "s", { model: "-1+1\u202e;=2" });
  const month = new Date(g.runtime.store.nowMs()).toISOString().slice(0, 7);
  const [header, formula, model] = (await cli("report", "--month", month, "--csv")).stdout.split("\n");
  assert.equal(header, "month,tenant,tool,model,calls,input_tokens,output_tokens,usd,estimated_calls,estimated_usd");
  assert.equal(formula, `${month},"'=HYPERLINK(""x"",""y"")",web.search,,1,0,0,0.005,0,0`);
  assert.match(model, /,'@sum,[\w.]+,"'-1\+1\\u202e;=2",1,100,20,0\.00014,0,0$/);

  const [table, json] = await Promise.all([cli("report"), cli("report", "--json")]);
  assert.match(table.stdout, /-1\+1\\u202e.*\(all\) +2 +100 +20 +\$0\.00514\n$/s);
  assert.doesNotMatch(table.stdout + json.stdout, /\u202e/);
  assert.equal(JSON.parse(json.stdout).rows[1].model, "-1+1\u202e;=2");
});

test("misuse exits 2, and an unset shell variable does not block a whole tenant", async (t) => {
  const { g, cli } = await operated(t);
  await search(g, "acme", "s");
  const cases = [
    [["block"], 2, /name a session, or a whole tenant/],
    [["block", "", "--tenant", "acme"], 2, /session is empty/],
    [["grant", "s", "--tenant", "acme", "--usd", "1,5"], 2, /plain number/],
    [["block", "s"], 1, /Did you mean "s" of tenant "acme"/],
  ];
  for (const [args, expected, message] of cases) {
    const { code, stderr } = await cli(...args);
    assert.equal(code, expected, stderr);
    assert.match(stderr, message);
  }
  assert.equal((await search(g, "acme", "s")).status, 200);
});

test("says so when what answers is no gateway, or nothing answers", async (t) => {
  const { url } = await upstream(t);
  const wrong = await run(["block", "s", "--admin", url]);
  assert.equal(wrong.code, 1);
  assert.match(wrong.stderr, /answered 200, but not as a gateway's admin port does/);
  const none = await run(["sessions", "--admin", await deadUrl()]);
  assert.equal(none.code, 1);
  assert.match(none.stderr, /no gateway answers at http:\/\/127\.0\.0\.1:\d+ \(.*ECONNREFUSED/);
});

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { corpus, needsCorpus } from "../support/needs.ts";
import { run } from "../support/process.ts";

function folderWith(t, name, text) {
  const cwd = mkdtempSync(join(tmpdir(), "spendgate-bound-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, name), text);
  return cwd;
}

for (const routing of ["tool: web.search, cost_usd: 0.005", "tools: { web.search: { match: /*, cost_usd: 0.005 } }"]) {
  test(`1,000 sessions of the rate-limit pattern cost $50 with ${routing}`, needsCorpus, async (t) => {
    const cwd = folderWith(
      t,
      "gateway.yaml",
      `gateway: { upstreams: { web: { url: "http://127.0.0.1:9", ${routing} } } }`,
    );
    const pattern = corpus("digitorn", "rate-limit-with-fallback.yaml");
    const { code, stdout, stderr } = await run(["bound", pattern, "gateway.yaml", "--sessions", "1000", "--json"], {
      cwd,
    });
    assert.equal(code, 0, stderr);
    const { session_usd, total_usd, tenant_month_usd } = JSON.parse(stdout);
    assert.deepEqual([session_usd, total_usd, tenant_month_usd], [0.05, 50, null]);
  });
}

test("says what is unbounded and names the limit that would close it, with no credentials set", async (t) => {
  const cwd = folderWith(
    t,
    "app.yaml",
    `gateway:
  upstreams: { web: { url: "http://127.0.0.1:9", cost_usd: 0.01, headers: { x-key: "{{env.KEY}}" } } }
  limits: [{ per: session, calls: 20 }]`,
  );
  const { code, stdout, stderr } = await run(["bound"], { cwd });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /One session +\$0\.20 +20 calls/);
  assert.match(stdout, /One tenant, a month +unbounded/);
  assert.match(
    stdout,
    /new sessions can keep calling any tool on web\.\n +- \{ per: tenant, usd: <dollars>, window: month \}/,
  );
});

test("a count of sessions that is no whole number is a misuse", async () => {
  const { code, stderr } = await run(["bound", "--sessions", "1.5"]);
  assert.equal(code, 2);
  assert.match(stderr, /whole number above 0/);
});

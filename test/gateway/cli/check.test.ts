import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { readPolicy } from "../../../gateway/config.ts";
import { describePolicy } from "../../../policies/check/check.ts";
import { policyJsonSchema } from "../../../policies/load/json-schema.ts";
import { policyFile } from "../../support/gateway.ts";
import { corpus, needsCorpus } from "../../support/needs.ts";
import { run } from "../../support/process.ts";

test("check reads app.yaml, takes serve's upstream flags, and exits 0 despite holes", async (t) => {
  const cwd = dirname(policyFile(t, "gateway: { limits: [{ id: cap, per: session, calls: 3 }] }"));
  const { code, stdout } = await run(["check", "--upstream", "http://127.0.0.1:9000", "--tool", "web.search"], { cwd });
  assert.equal(code, 0);
  assert.match(
    stdout,
    /^app\.yaml is valid\.\n.*where a call is web\.search.*may make 3 calls.*Holes\n {2}cap starts afresh/s,
  );
});

test("check fails on an unset variable, as serve would", async (t) => {
  const file = policyFile(t, 'gateway:\n  service_keys: ["{{env.BACKEND_KEY}}"]\n');
  const { code, stdout, stderr } = await run(["check", file]);
  assert.deepEqual([code, stdout], [1, ""]);
  assert.ok(stderr.includes(`${file}:2:19: the environment variable BACKEND_KEY is not set.`), stderr);
});

test("check --schema prints the JSON Schema", async () => {
  assert.equal((await run(["check", "--schema"])).stdout, policyJsonSchema());
});

test(
  "every real Digitorn app passes with none of its secrets set, and each hook is accounted for",
  needsCorpus,
  async () => {
    const counts = {};
    for (const name of readdirSync(corpus("digitorn", "apps")).filter((file) => file.endsWith(".yaml"))) {
      const policy = await readPolicy([corpus("digitorn", "apps", name)], { env: {} });
      for (const { id } of [...policy.hooks, ...policy.skipped]) assert.ok(describePolicy(policy).includes(`  ${id}`));
      counts[name] = [policy.hooks.length, policy.skipped.length];
    }
    assert.deepEqual(counts, {
      "coder-lsp.yaml": [0, 2],
      "hook-chain.yaml": [2, 0],
      "hooks-pipe.yaml": [0, 1],
      "lsp-probe.yaml": [0, 1],
      "scribe.yaml": [0, 2],
    });
  },
);

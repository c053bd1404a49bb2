import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { gateway, tempDir } from "../../../support/gateway.ts";
import { conformanceServer, eventStore } from "./conformance-server.ts";
import { serveSessions } from "./servers.ts";

const suite = fileURLToPath(import.meta.resolve("@modelcontextprotocol/conformance/dist/index.js"));

/** Each scenario's checks, with their verdicts. */
async function runSuite(t, url) {
  const dir = tempDir(t);
  await new Promise((resolve) =>
    execFile(process.execPath, [suite, "server", "--url", url, "--suite", "all", "-o", dir], resolve),
  );
  const scenarios = readdirSync(dir).map((name) => {
    const checks = JSON.parse(readFileSync(join(dir, name, "checks.json"), "utf8")).filter(
      ({ status }) => status !== "INFO",
    );
    return [name.replace(/-\d{4}-\d\d-\d\dT.*/, ""), checks.map(({ id, status }) => `${id}: ${status}`)];
  });
  return Object.fromEntries(scenarios);
}

test("the conformance suite gives the same results through the gateway as directly", async (t) => {
  const origin = await serveSessions(t, conformanceServer, { eventStore: eventStore(), retryInterval: 100 });
  const upstreams = { everything: { url: origin, protocol: "mcp" } };
  const limits = [{ id: "calls", per: "session", calls: 100 }];
  const { url } = await gateway(t, { config: { gateway: { upstreams, limits } } });
  const [direct, proxied] = await Promise.all([runSuite(t, origin), runSuite(t, `${url}/everything`)]);
  assert.ok(Object.keys(direct).length >= 32);
  assert.deepEqual(
    Object.values(direct)
      .flat()
      .filter((check) => check.endsWith("FAILURE")),
    [],
  );
  assert.deepEqual(proxied, direct);
  t.diagnostic(`${Object.keys(direct).length} scenarios, ${Object.values(direct).flat().length} checks`);
});

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { policyFile } from "../../support/gateway.ts";
import { run, serve } from "../../support/process.ts";
import { until } from "../../support/until.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { journalOf, storeDir } from "./directories.ts";

/** A cap of 10 calls a session, before an upstream that never answers `/hang`. */
async function capped(t) {
  const api = await upstream(t, ({ url }, res) => url === "/hang" || sendJson(res, {}));
  const dir = storeDir();
  const policy = policyFile(t, { gateway: { limits: [{ id: "cap", per: "session", calls: 10 }] } });
  return { api, dir, args: [policy, "--upstream", api.url, "--store", dir] };
}

async function call({ url }, path) {
  const response = await fetch(url + path, { headers: { "x-session-id": "agent" } });
  await response.arrayBuffer();
  return response.status;
}

async function passing(gateway, calls) {
  const statuses = await Promise.all(Array.from({ length: calls }, (_, i) => call(gateway, `/search?q=${i}`)));
  assert.deepEqual(
    statuses.filter((status) => status !== 200 && status !== 429),
    [],
  );
  return statuses.filter((status) => status === 200).length;
}

test("after kill -9 with 7 calls in flight and a torn journal tail, exactly 3 more pass", async (t) => {
  const { api, dir, args } = await capped(t);
  const first = await serve(t, args);
  const inFlight = Promise.allSettled(Array.from({ length: 7 }, () => call(first, "/hang")));
  await until(() => api.seen.length === 7);
  await first.kill();
  await inFlight;
  appendFileSync(journalOf(dir), readFileSync(journalOf(dir)).subarray(40, 70));
  const second = await serve(t, args);
  assert.match(second.output.stderr, /dropped an unfinished write of 30 bytes/);
  assert.equal(await passing(second, 20), 3);
  assert.equal(api.seen.length, 10);
});

test("a second gateway on the directory is refused, and so is one on a damaged store", async (t) => {
  const { dir, args } = await capped(t);
  const another = () => run(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", ...args]);
  const first = await serve(t, args);
  const second = await another();
  assert.equal(second.code, 1);
  assert.match(second.stderr, /in use by another gateway/);
  assert.equal(await passing(first, 12), 10);
  assert.equal((await first.kill("SIGTERM")).code, 0);

  writeFileSync(journalOf(dir), readFileSync(journalOf(dir), "latin1").replace("agent", "agenT"), "latin1");
  const third = await another();
  assert.equal(third.code, 1);
  assert.match(third.stderr, /the store is damaged: .*fails its checksum/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { createAdminServer } from "../../gateway/admin/server.ts";
import { standIn } from "../metrics/stand-in.ts";
import { gateway } from "../support/gateway.ts";
import { api, policyFor, provider, search, send } from "../support/observe.ts";
import { listen } from "../support/upstream.ts";

/** It listens on loopback whatever `options` says. */
async function admin(t, options) {
  const { runtime, metrics, state } = await standIn(t);
  const adminUrl = `http://127.0.0.1:${await listen(t, createAdminServer(runtime, metrics, options))}`;
  const statuses = (paths, headers) =>
    Promise.all(paths.map(async (path) => (await send(adminUrl + path, { headers })).status));
  return { adminUrl, statuses, state };
}

const OPEN = ["/healthz", "/readyz", "/metrics"];
const GUARDED = ["/", "/api/sessions", "/api/report", "/api/overview"];

test("off loopback with no token, the API and the page are off and say why", async (t) => {
  for (const token of [undefined, ""]) {
    const server = await admin(t, { token, loopback: false });
    assert.deepEqual(await server.statuses(OPEN, { host: "gateway-1:9464" }), [200, 200, 200]);
    assert.deepEqual(await server.statuses(GUARDED, { authorization: "Bearer " }), [403, 403, 403, 403]);
    assert.match((await api(server, "block", { tenant: "acme" })).json.error, /SPENDGATE_ADMIN_TOKEN is not set/);
  }
});

for (const loopback of [true, false]) {
  test(`a token that is set is needed ${loopback ? "on" : "off"} loopback`, async (t) => {
    const { statuses } = await admin(t, { token: "s3cret\n", loopback });
    assert.deepEqual(await statuses(OPEN), [200, 200, 200]);
    for (const authorization of [undefined, "Bearer", "Bearer s3cre", "Bearer s3cret2", "s3cret"]) {
      assert.deepEqual(await statuses(GUARDED, { authorization }), [401, 401, 401, 401]);
    }
    assert.deepEqual(await statuses(GUARDED, { authorization: "Bearer s3cret" }), [200, 200, 200, 200]);
  });
}

test("a draining gateway is healthy but not ready", async (t) => {
  const { statuses, state } = await admin(t, { token: undefined, loopback: true });
  state.ready = false;
  assert.deepEqual(await statuses(OPEN), [200, 503, 200]);
});

test("another site's page can neither drive nor read the API", async (t) => {
  const g = await gateway(t, { config: policyFor(await provider(t), { allowed_hosts: ["ops.test"] }) });
  await search(g, "acme", "s");
  const foreign = [
    { origin: "https://site.test" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { "sec-fetch-site": "cross-site" },
    { "sec-fetch-site": "same-site" },
    { host: "rebound.test", origin: "http://rebound.test", "sec-fetch-site": "same-origin" },
  ];
  for (const headers of foreign) {
    assert.equal((await api(g, "block", { tenant: "acme" }, headers)).status, 403);
    assert.equal((await api(g, "sessions", undefined, headers)).status, 403);
  }
  for (const type of ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]) {
    assert.equal((await api(g, "block", { tenant: "acme" }, { "content-type": type })).status, 415);
  }
  assert.equal((await send(`${g.adminUrl}/metrics`, { headers: { host: "rebound.test" } })).status, 403);
  assert.equal((await search(g, "acme", "s")).status, 200);

  assert.equal((await api(g, "sessions", undefined, { origin: g.adminUrl })).status, 200);
  assert.equal((await api(g, "sessions", undefined, { host: "ops.test" })).status, 200);
  const linked = await send(g.adminUrl, { headers: { "sec-fetch-site": "cross-site" } });
  assert.equal(linked.status, 200);
  assert.match(linked.headers["content-security-policy"], /default-src 'none'.*frame-ancestors 'none'/);
});

test("only the page's own files are served", async (t) => {
  const { statuses } = await admin(t, { token: undefined, loopback: true });
  assert.deepEqual(
    await statuses(["/main.js", "/uPlot.esm.js", "/tsconfig.json", "/..%2fpackage.json", "/api/nothing"]),
    [200, 200, 404, 404, 404],
  );
});

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { gateway, policyFile, tempDir } from "../../support/gateway.ts";
import { needsPrograms } from "../../support/needs.ts";
import { serve } from "../../support/process.ts";
import { listen, upstream } from "../../support/upstream.ts";
import { policy, send, spentUsd } from "./support.ts";

const PRICED = { api: { cost_usd: 1 } };
const needsOpenssl = { ...needsPrograms("openssl"), timeout: 120_000 };

async function tlsUpstream(t) {
  const [key, ca] = ["key.pem", "cert.pem"].map((name) => join(tempDir(t), name));
  const flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test";
  execFileSync("openssl", [...flags.split(" "), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", ca], {
    stdio: "ignore",
  });
  const server = createTlsServer({ key: readFileSync(key), cert: readFileSync(ca) }, (req, res) =>
    res.end(JSON.stringify(req.headers)),
  );
  return { url: `https://127.0.0.1:${await listen(t, server)}`, ca };
}

/** Tunnels to `target` whatever it is asked for, unless `refuse` deals with the connection. */
async function egressProxy(t, target, refuse) {
  const seen = [];
  const server = createServer((req, res) => {
    seen.push(req);
    res.end("proxied");
  }).on("connect", (req, socket) => {
    seen.push(req);
    if (refuse) return refuse(socket.on("error", () => {}));
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(Number(new URL(target).port), "127.0.0.1"), socket, () => {});
  });
  return { url: `http://me:hush@127.0.0.1:${await listen(t, server)}`, seen };
}

test("an upstream with a private CA is refused until NODE_EXTRA_CA_CERTS names it", needsOpenssl, async (t) => {
  const api = await tlsUpstream(t);
  const wary = await gateway(t, { config: policy(api.url, PRICED) });
  const refused = await send(wary, "/api/x");
  assert.deepEqual([refused.status, refused.headers["proxy-status"]], [502, "spendgate; error=tls_certificate_error"]);
  assert.equal(await spentUsd(wary), 0);
  const trusting = await serve(t, ["--upstream", api.url, "--store", "memory"], {
    env: { NODE_EXTRA_CA_CERTS: api.ca },
  });
  assert.equal((await send(trusting, "/x")).status, 200);
});

test("HTTPS_PROXY tunnels calls, and each side sees only its own credentials", needsOpenssl, async (t) => {
  const api = await tlsUpstream(t);
  const proxy = await egressProxy(t, api.url);
  const file = policyFile(t, policy(api.url, { api: { headers: { "x-api-key": "provider" } } }));
  const running = await serve(t, [file, "--store", "memory"], {
    env: { NODE_EXTRA_CA_CERTS: api.ca, HTTPS_PROXY: proxy.url },
  });
  await send(running, "/api/x");
  assert.deepEqual(Object.keys(JSON.parse((await send(running, "/api/x")).text)).sort(), [
    "connection",
    "host",
    "x-api-key",
  ]);
  assert.deepEqual(
    proxy.seen.map(({ url }) => url),
    [new URL(api.url).host],
  );
  assert.equal(proxy.seen[0].headers["proxy-authorization"], `Basic ${btoa("me:hush")}`);
  assert.equal(proxy.seen[0].headers["x-api-key"], undefined);
});

test("HTTP_PROXY carries plain upstreams, unless NO_PROXY names them", async (t) => {
  const api = await upstream(t);
  const proxy = await egressProxy(t, api.url);
  for (const [env, proxied] of [
    [{ HTTPS_PROXY: proxy.url }, 0],
    [{ HTTP_PROXY: proxy.url, NO_PROXY: "other.test, 127.0.0.1" }, 0],
    [{ HTTP_PROXY: proxy.url }, 1],
  ]) {
    await send(await gateway(t, { upstream: api.url, env }), "/x", { body: "hi", headers: { "x-twice": ["1", "2"] } });
    const { headers, body } = api.seen.pop();
    assert.deepEqual([headers["x-twice"], String(body)], ["1, 2", "hi"]);
    assert.equal(proxy.seen.length, proxied);
  }
});

for (const [how, refuse] of Object.entries({
  refuses: (socket) => socket.end("HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"),
  "hangs up": (socket) => socket.destroy(),
})) {
  test(`an egress proxy that ${how} fails the call once, clearly, and for free`, needsOpenssl, async (t) => {
    const api = await tlsUpstream(t);
    const proxy = await egressProxy(t, api.url, refuse);
    const running = await gateway(t, { config: policy(api.url, PRICED), env: { HTTPS_PROXY: proxy.url } });
    const { status, text } = await send(running, "/api/x");
    assert.deepEqual([status, proxy.seen.length, await spentUsd(running)], [502, 1, 0]);
    assert.match(text, /egress proxy/);
    assert.doesNotMatch(text, /hush/);
  });
}

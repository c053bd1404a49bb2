import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket, WebSocketServer } from "ws";
import { gateway, policyFile } from "../../support/gateway.ts";
import { deadUrl } from "../../support/ports.ts";
import { serve } from "../../support/process.ts";
import { until } from "../../support/until.ts";
import { listen, sendJson, upstream } from "../../support/upstream.ts";
import { bareUpstream, capAt, head, idle, policy, post, send, spentUsd, used, wire } from "./support.ts";

const ONE_SLOT = { limits: [{ per: "global", concurrent: 1 }] };
const OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

async function served(t, handler, settings, options) {
  const url = `http://127.0.0.1:${await listen(t, createServer(handler))}`;
  return gateway(t, { config: policy(url, settings), ...options });
}

test("a body streams in both directions at once", async (t) => {
  const running = await served(t, (req, res) => req.pipe(res));
  const line = wire(t, running, head("POST /api/x", "Transfer-Encoding: chunked", "Connection: close"));
  for (const word of ["one", "two"]) {
    line.socket.write(`3\r\n${word}\r\n`);
    await until(() => line.received.includes(word));
  }
  line.socket.write("0\r\n\r\n");
  assert.ok((await line.closed).endsWith("0\r\n\r\n"));
});

test("an answer that comes before the upload ends is delivered, and the connection lives on", async (t) => {
  const running = await served(t, (req, res) => sendJson(res, { url: req.url }, req.method === "POST" ? 413 : 200));
  const line = wire(t, running, `${head("POST /api/x", "Content-Length: 1000001")}a`);
  await until(() => line.received.includes('"/x"'));
  line.socket.write("a".repeat(1_000_000) + head("GET /api/y", "Connection: close"));
  assert.match(await line.closed, /^HTTP\/1.1 413.*HTTP\/1.1 200.*"\/y"/s);
});

for (const [framing, start] of [
  ["a length", 'Content-Length: 99\r\n\r\n{"a":1}'],
  ["chunks", 'Transfer-Encoding: chunked\r\n\r\n7\r\n{"a":1}\r\n'],
  ["chunks and Connection: close", 'Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n7\r\n{"a":1}\r\n'],
  ["a length and Connection: close", 'Connection: close\r\nContent-Length: 99\r\n\r\n{"a":1}'],
]) {
  for (const death of ["end", "resetAndDestroy"]) {
    test(`a reply with ${framing} that stops short (${death}) is broken, counted and not cached`, async (t) => {
      const sockets = [];
      const url = await bareUpstream(t, (socket) => {
        sockets.push(socket);
        socket.write(`HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\n${start}`);
      });
      const running = await gateway(t, { config: policy(url, { hooks: [capAt(2)] }) });
      for (const version of ["1.1", "1.0"]) {
        const line = wire(t, running, `GET /api/search?query=a HTTP/${version}\r\nHost: localhost\r\n\r\n`);
        await until(() => line.received.includes('{"a":1}'));
        sockets.pop()[death]();
        assert.doesNotMatch(await line.closed, /\r\n0\r\n\r\n$/);
        if (version === "1.0") assert.equal(line.error?.code, "ECONNRESET");
      }
      assert.equal((await send(running, "/api/search?query=a")).status, 429);
    });
  }
}

test("the gateway's own failures name their cause in Proxy-Status", async (t) => {
  const url = await bareUpstream(t, (socket, text) => {
    if (text.includes("/drop")) socket.destroy();
    else if (text.includes("/junk")) socket.write("junk\r\n\r\n");
  });
  const config = policy(url, { api: { timeout: "2s", cost_usd: 1 } });
  config.gateway.upstreams.gone = { url: await deadUrl(), cost_usd: 1 };
  const running = await gateway(t, { config });
  for (const [path, status, error] of [
    ["/api/drop", 502, "connection_terminated"],
    ["/api/junk", 502, "connection_terminated"],
    ["/api/silent", 504, "http_response_timeout"],
    ["/gone/x", 502, "connection_refused"],
    ["/nowhere", 404, "destination_not_found"],
  ]) {
    const reply = await send(running, path);
    assert.deepEqual([reply.status, reply.headers["proxy-status"]], [status, `spendgate; error=${error}`]);
  }
  assert.equal(await spentUsd(running), 3, "only calls that left are charged");
});

test("a caller that hangs up stops the upstream's call and frees its slot", async (t) => {
  let open = 0;
  const respond = (req, res) => {
    open++;
    res.on("close", () => open--);
    if (req.url === "/stream") res.write("first");
  };
  const running = await served(t, respond, ONE_SLOT);
  const requests = [head("GET /api/wait"), head("GET /api/stream"), `${head("PUT /api/up", "Content-Length: 99999")}a`];
  for (const text of requests) {
    const line = wire(t, running, text);
    await until(() => open === 1 && (line.received || !text.includes("stream")));
    line.socket.destroy();
    await until(() => open === 0 && idle(running));
  }
  assert.equal(await used(running), 3);
});

test("slow senders and slow readers are dropped, but a slow upstream is waited for", async (t) => {
  let flooded = false;
  const respond = (req, res) => {
    flooded ||= req.url === "/flood";
    const pour = () => res.write(Buffer.alloc(1 << 20)) || res.once("drain", pour);
    if (req.url === "/flood") pour();
    else req.resume().on("end", () => setTimeout(() => res.end("late"), 900));
  };
  const running = await served(t, respond, { hooks: [capAt(9)] }, { stallMs: 300 });
  const slow = [
    "GET /api/x HTTP/1.1\r\nHost: l",
    ...["search", "x"].map((path) => `${head(`POST /api/${path}`, "Content-Length: 99999")}a`),
  ];
  for (const text of await Promise.all(slow.map((start) => wire(t, running, start).closed))) {
    assert.match(text, /^HTTP\/1.1 408.*too slowly/s);
  }
  await until(() => idle(running));
  wire(t, running, head("GET /api/flood")).socket.pause();
  await until(() => flooded);
  await until(() => idle(running));
  assert.equal((await send(running, "/api/x")).text, "late");
});

test("when the upstream closes a pooled socket as it is reused, a GET is made again and a POST is not", async (t) => {
  const methods = [];
  const answered = new Set();
  const url = await bareUpstream(t, (socket, text) => {
    if (!text.includes(" HTTP/1.1")) return;
    methods.push(text.split(" ")[0]);
    if (answered.has(socket)) socket.destroy();
    else socket.write(OK);
    answered.add(socket);
  });
  const running = await gateway(t, { config: policy(url) });
  await send(running, "/api/search");
  await sleep(150);
  assert.equal((await send(running, "/api/search")).text, "ok");
  await sleep(150);
  assert.equal((await post(running, "/api/search", {})).status, 502);
  assert.deepEqual(methods, ["GET", "GET", "GET", "POST"]);
  assert.equal(await used(running), 4);
});

test("the second try of a GET does not take another socket that is closing", async (t) => {
  const first = [];
  const url = await bareUpstream(t, (socket) => {
    if (first.includes(socket)) socket.destroy();
    else if (first.length === 2) socket.write(OK);
    else if (first.push(socket) === 2) for (const held of first) held.write(OK);
  });
  const running = await gateway(t, { config: policy(url) });
  await Promise.all([send(running, "/api/x"), send(running, "/api/x")]);
  await sleep(150);
  assert.equal((await send(running, "/api/x")).text, "ok");
});

async function echoSockets(t) {
  const server = createServer();
  const seen = [];
  new WebSocketServer({ server, verifyClient: ({ req }) => req.url !== "/denied" }).on("connection", (socket, req) => {
    seen.push(req.headers);
    socket.send("hello");
    socket.on("message", (data) => (String(data) === "die" ? socket.terminate() : socket.send(data)));
  });
  return { url: `http://127.0.0.1:${await listen(t, server)}`, seen };
}

async function handshake(t, running, path) {
  const upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"];
  return wire(t, running, head(`GET ${path}`, ...upgrade, `Sec-WebSocket-Key: ${"A".repeat(22)}==`)).closed;
}

test("a WebSocket is one call, which holds its slot until either end closes", async (t) => {
  const api = await echoSockets(t);
  const running = await gateway(t, { config: policy(api.url, { ...ONE_SLOT, api: { headers: { "x-key": "k" } } }) });
  for (const end of [(ws) => ws.close(), (ws) => ws.terminate(), (ws) => ws.send("die")]) {
    const ws = new WebSocket(`${running.url.replace("http", "ws")}/api/live`, "chat");
    assert.equal(String((await once(ws, "message"))[0]), "hello");
    ws.send(Buffer.alloc(3_000_000, 7));
    assert.ok((await once(ws, "message"))[0].equals(Buffer.alloc(3_000_000, 7)));
    assert.match(await handshake(t, running, "/api/live"), /^HTTP\/1.1 429/);
    end(ws);
    await once(ws, "close");
    await until(() => idle(running));
  }
  assert.equal(await used(running), 3);
  assert.deepEqual([api.seen[0]["x-key"], api.seen[0]["sec-websocket-protocol"]], ["k", "chat"]);
  assert.match(await handshake(t, running, "/api/denied"), /^HTTP\/1.1 401.*Unauthorized/s);
});

for (const budget of [{ usd: 5 }, { tokens: 500_000 }]) {
  test(`a model's WebSocket is refused under a limit on ${Object.keys(budget)}`, async (t) => {
    const api = await echoSockets(t);
    const upstreams = { llm: { url: api.url, protocol: "openai" } };
    const running = await gateway(t, { config: { gateway: { upstreams, limits: [{ per: "session", ...budget }] } } });
    assert.match(await handshake(t, running, "/llm/v1/responses"), /^HTTP\/1.1 4.*WebSocket/s);
    assert.equal(api.seen.length, 0);
  });
}

test("SIGTERM lets calls in flight finish, breaks off those that outlast the drain, and exits 0", async (t) => {
  const held = new Map();
  const api = await upstream(t, ({ url }, res) => held.set(url, res));
  const running = await serve(t, [policyFile(t, policy(api.url, { drain_timeout: "3s" })), "--store", "memory"]);
  const finishing = wire(t, running, head("GET /api/short"));
  const endless = assert.rejects(send(running, "/api/endless"));
  await until(() => held.size === 2);
  held.get("/endless").write("more");
  running.child.kill("SIGTERM");
  await until(() => running.output.stderr.includes("Draining"));
  held.get("/short").end("done");
  assert.match(await finishing.closed, /^HTTP\/1.1 200.*Connection: close.*done/s);
  await endless;
  assert.equal((await running.exited).code, 0);
});

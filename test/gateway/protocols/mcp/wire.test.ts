import assert from "node:assert/strict";
import { once } from "node:events";
import { text as readText } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { WebSocket } from "ws";
import { MAX_BATCH_MESSAGES } from "../../../../gateway/bounds.ts";
import { gateway } from "../../../support/gateway.ts";
import { until } from "../../../support/until.ts";
import { sendJson, upstream } from "../../../support/upstream.ts";
import { cappedSearch, gate } from "../hooks.ts";

const call = (id, query, more) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name: "search", arguments: { query }, ...more },
});
const found = (id, text) => ({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text }] } });
const ping = (id) => ({ jsonrpc: "2.0", id, method: "ping" });
const event = (message) => `data: ${JSON.stringify(message)}\n\n`;
const messagesIn = (stream) => [...stream.matchAll(/^data: (.+)$/gm)].map((match) => JSON.parse(match[1]));
const SSE = { "content-type": "text/event-stream" };

function answer({ id, params }, res) {
  if (id === undefined) res.writeHead(202).end();
  else sendJson(res, found(id, params?.arguments?.query ?? "pong"), 200, { "mcp-session-id": "m" });
}

async function server(t, hooks, respond = answer) {
  const origin = await upstream(t, ({ body }, res) => respond(/^[[{]/.test(body) ? JSON.parse(body) : {}, res));
  const config = { execution: { hooks }, gateway: { upstreams: { web: { url: origin.url, protocol: "mcp" } } } };
  const url = `${(await gateway(t, { config })).url}/web`;
  const post = (message, { path = "/mcp", method = "POST", type = "application/json" } = {}) =>
    fetch(url + path, {
      method,
      headers: { "mcp-session-id": "m", "content-type": type, accept: "application/json, text/event-stream" },
      body: typeof message === "string" ? message : JSON.stringify(message),
    });
  return { url, post, seen: origin.seen, json: async (...args) => (await post(...args)).json() };
}

test("a call counts whatever its path, method, content type or id", async (t) => {
  const { post, seen } = await server(t, cappedSearch(0));
  for (const options of [
    { path: "/other" },
    { method: "PUT" },
    { type: "text/plain" },
    { path: "/messages?sessionId=1" },
  ]) {
    assert.match(await (await post(call(1, "a"), options)).text(), /No searches left/);
  }
  assert.equal((await post(call(undefined, "a"))).status, 429);
  assert.equal((await post(JSON.stringify(call(1, "a")).replace("tools/call", "tools\\/c\\u0061ll"))).status, 200);
  assert.equal(seen.length, 0);
});

test("a message that a server could read as another call is refused", async (t) => {
  const { post, seen } = await server(t, [gate("tool.params.query == 'bad'")]);
  const written = JSON.stringify(call(1, "bad"));
  for (const message of [
    written.replace(/}$/, ',"method":"ping"}'),
    written.replace('"method"', '"Method"'),
    written.replace('"search"', '"-"'),
    written.replace('"name":"search"', '"name":"other","NAME":"search"'),
    written.replace('"query"', '"query":"good","Query"'),
    written.replace('"tools/call"', '["tools/call"]'),
    `[[${written}]]`,
    `${JSON.stringify(ping(1))}\n${written}`,
  ]) {
    const reply = await post(message);
    assert.deepEqual([reply.status, (await reply.json()).error.code], [400, 400], message);
  }
  assert.equal(seen.length, 0);
});

test("other messages, forms and batches with no call pass whole at a spent cap", async (t) => {
  const { post, seen } = await server(t, cappedSearch(0));
  const bodies = [JSON.stringify(ping(1)), JSON.stringify([ping(1), ping(2)], null, 1), "grant_type=refresh_token"];
  for (const body of bodies) await post(body);
  assert.deepEqual(
    seen.map(({ body }) => String(body)),
    bodies,
  );
});

test("hits and misses carry the caller's id as it was written", async (t) => {
  const { post } = await server(t, cappedSearch(1));
  await post(call(1, "old"));
  for (const id of ["12345678901234567890", '"\\u00e9"', "0"]) {
    for (const query of ["old", "new"]) {
      const reply = await post(JSON.stringify(call("ID", query)).replace('"ID"', id));
      assert.ok((await reply.text()).includes(`"id":${id},`));
    }
  }
});

test("with no key, a repeat is found whatever its id and progress token", async (t) => {
  const { json } = await server(t, cappedSearch(1, { fallback: "cache" }));
  await json(call(1, "a", { _meta: { progressToken: 1 } }));
  assert.equal((await json(call(2, "a", { _meta: { progressToken: 2 } }))).result._meta.spendgate.cached, true);
  assert.equal((await json(call(3, "b"))).result.isError, true);
});

test("errors, requests for input and tasks are not cached", async (t) => {
  const outcomes = {
    error: { error: { code: -32603, message: "no" } },
    failed: { result: { isError: true, content: [] } },
    asks: { result: { resultType: "input_required", requestState: "x" } },
    task: { result: { task: { taskId: "1" } } },
  };
  const { json } = await server(t, cappedSearch(4), ({ id, params }, res) =>
    sendJson(res, { jsonrpc: "2.0", id, ...outcomes[params.arguments.query] }),
  );
  for (const query of Object.keys(outcomes)) await json(call(1, query));
  for (const query of Object.keys(outcomes)) {
    assert.equal((await json(call(2, query))).result._meta.spendgate.cached, false, query);
  }
  assert.match((await json(call(3, "task", { task: {} }))).error.message, /No searches left/);
});

test("an error result counts as a failure for hooks", async (t) => {
  const { post, json } = await server(t, [gate("session.consecutive_failures.web_search >= 1")], ({ id }, res) =>
    res.writeHead(200, SSE).end(event({ jsonrpc: "2.0", id, result: { isError: true, content: [] } })),
  );
  await (await post(call(1, "a"))).text();
  assert.match((await json(call(2, "a"))).result.content[0].text, /^blocked/);
});

test("a stream keeps its bytes, and an edited result keeps its event id", async (t) => {
  const before = "id: 0\r\ndata:\r\n\r\n: ping\r\n\r\n";
  const stream = `${before}id: 7\r\ndata: {"jsonrpc":"2.0","id":1,\r\ndata: "result":{"content":[],"n":12345678901234567890}}\r\n\r\n`;
  const { post } = await server(t, cappedSearch(2), (_message, res) => res.writeHead(200, SSE).end(stream));
  const warned = await (await post(call(1, "a"))).text();
  assert.ok(warned.startsWith(before));
  assert.match(warned, /^id: 7\ndata: .*\ndata: .*One search used.*12345678901234567890/m);
  assert.equal(await (await post(call(1, "b"))).text(), stream);
});

test("a compressed result is warned, cached and readdressed", async (t) => {
  const { json } = await server(t, cappedSearch(1), ({ id }, res) =>
    res
      .writeHead(200, { "content-type": "application/json", "content-encoding": "gzip" })
      .end(gzipSync(JSON.stringify(found(id, "a")))),
  );
  assert.equal((await json(call(1, "a"))).result.content[1].text, "One search used.");
  const [hit] = await json([call(2, "a")]);
  assert.deepEqual([hit.id, hit.result.content[0].text], [2, "a"]);
});

test("transform_params edits the arguments", async (t) => {
  const action = { type: "transform_params", transformation: { set: { count: 3 } } };
  const { post, seen } = await server(t, [{ id: "few", on: "tool_start", condition: { type: "always" }, action }]);
  await post(call(1, "a"));
  assert.deepEqual(JSON.parse(seen[0].body).params.arguments, { query: "a", count: 3 });
});

test("each call of a batch counts, and each request gets its response", async (t) => {
  const { post, seen } = await server(t, cappedSearch(2));
  const reply = await post([call(1, "a"), ping("p"), ping(undefined), call(2, "b"), call(3, "c"), call(4, "d")]);
  assert.equal(reply.headers.get("mcp-session-id"), "m");
  const responses = await reply.json();
  assert.deepEqual(
    responses.map(({ id }) => id),
    [1, "p", 2, 3, 4],
  );
  assert.equal(responses.filter(({ result }) => result.isError).length, 2);
  assert.equal(seen.filter(({ body }) => body.includes("tools/call")).length, 2);
  assert.equal((await post(Array(MAX_BATCH_MESSAGES + 1).fill(call(1, "a")))).status, 413);
});

test("a batch streams once one of its replies does, and events never interleave", async (t) => {
  const streams = [];
  const progress = { jsonrpc: "2.0", method: "notifications/progress" };
  const { post } = await server(t, cappedSearch(9), (message, res) => {
    if (message.method === "ping") return answer(message, res);
    const result = event(found(message.id, "done"));
    res.writeHead(200, SSE).write(event(progress) + result.slice(0, 20));
    streams.push(() => res.end(result.slice(20)));
  });
  const reply = await post([call(1, "a"), ping(2), call(3, "b")]);
  assert.equal(reply.headers.get("content-type"), "text/event-stream");
  let stream = "";
  for await (const chunk of reply.body.pipeThrough(new TextDecoderStream())) {
    stream += chunk;
    if (stream.match(/progress/g)?.length === 2) for (const finish of streams.splice(0)) finish();
  }
  assert.deepEqual(
    messagesIn(stream)
      .flatMap(({ id }) => id ?? [])
      .sort(),
    [1, 2, 3],
  );
});

test("a batch's failed calls become errors beside the others' results", async (t) => {
  const { json } = await server(t, cappedSearch(9), (message, res) => {
    if (message.id === 2) sendJson(res, { jsonrpc: "2.0", id: null, error: { code: -32000, message: "busy" } }, 503);
    else if (message.id === 3) res.writeHead(200, { "content-length": 99 }).write("{", () => res.destroy());
    else answer(message, res);
  });
  const [good, busy, broken] = await json([call(1, "a"), call(2, "b"), call(3, "c")]);
  assert.equal(good.result.content[0].text, "a");
  assert.deepEqual([busy.id, busy.error.message, broken.id, broken.error.code], [2, "busy", 3, 502]);
});

test("a batch that the server turns down keeps the server's status", async (t) => {
  const { post } = await server(t, cappedSearch(9), (_message, res) =>
    res.writeHead(401, { "www-authenticate": "Bearer" }).end("Sign in"),
  );
  const reply = await post([call(1, "a"), call(2, "b")]);
  assert.deepEqual(
    [reply.status, reply.headers.get("www-authenticate"), await reply.text()],
    [401, "Bearer", "Sign in"],
  );
});

test("hanging up on a batch ends each of its calls", async (t) => {
  const open = new Set();
  const { post } = await server(t, cappedSearch(9), (_message, res) => {
    open.add(res.on("close", () => open.delete(res)));
    res.writeHead(200, SSE).write(": working\n\n");
  });
  const reply = await post([call(1, "a"), call(2, "b")]);
  await until(() => open.size === 2);
  await reply.body.cancel();
  await until(() => open.size === 0);
});

test("transports that would hide calls or results are refused by name", async (t) => {
  const { url, seen } = await server(t, cappedSearch(1));
  const stream = await fetch(`${url}/sse`, { headers: { accept: "text/event-stream" } });
  assert.equal(stream.status, 405);
  assert.match((await stream.json()).error.message, /deprecated HTTP\+SSE/);
  const [, refusal] = await once(new WebSocket(url.replace("http", "ws")), "unexpected-response");
  assert.match(await readText(refusal), /WebSocket.*Use Streamable HTTP/);
  assert.equal(seen.length, 0);
});

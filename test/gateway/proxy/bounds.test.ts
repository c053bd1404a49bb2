import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { policyFile } from "../../support/gateway.ts";
import { serve } from "../../support/process.ts";
import { until } from "../../support/until.ts";
import { listen, sendJson, upstream } from "../../support/upstream.ts";
import { capAt, policy, post, send } from "./support.ts";

const MiB = 2 ** 20;
const TIME_CAP = { timeout: 240_000 };
const JSON_TYPE = { "content-type": "application/json" };

function smallHeap(t, config) {
  return serve(t, [policyFile(t, config), "--store", "memory"], { node: ["--max-old-space-size=512"] });
}

test("input past a stated limit is refused with its cause", TIME_CAP, async (t) => {
  const api = await upstream(t, ({ url }, res) =>
    sendJson(res, { pad: "x".repeat(url.includes("big") ? 8 * MiB : 1) }),
  );
  const running = await smallHeap(t, policy(api.url, { hooks: [capAt(2)], max_sessions: 3 }));
  const sized = (bytes) => Buffer.from(`{"a":"${"x".repeat(bytes - 8)}"}`);
  const over = sized(32 * MiB + 1);
  const keptOpen = { ...JSON_TYPE, connection: "keep-alive" };
  for (const [options, status, cause] of [
    [{ body: over, headers: keptOpen }, 413, /32 MiB/],
    [{ body: over, headers: { ...keptOpen, "transfer-encoding": "chunked" } }, 413, /32 MiB/],
    [{ body: over, headers: JSON_TYPE }, 413, /32 MiB/],
    [
      {
        body: Buffer.concat(Array(64).fill(gzipSync(Buffer.alloc(16 * MiB)))),
        headers: { "content-encoding": "gzip" },
      },
      413,
      /decompressed/,
    ],
    [{ body: "[".repeat(4 * MiB), headers: JSON_TYPE }, 400, /256 levels/],
    [{ body: `[${"0,".repeat(3_000_000)}0]`, headers: JSON_TYPE }, 413, /keys and values/],
    [{ headers: { "x-pad": "x".repeat(65 * 1024) } }, 431, /64 KiB/],
    ...["session", "tenant", "user", "agent", "run"].map((id) => [
      { headers: { [`x-${id}-id`]: "x".repeat(257) } },
      400,
      /256 characters/,
    ]),
  ]) {
    const reply = await send(running, "/api/search", options);
    assert.equal(reply.status, status, reply.text);
    assert.match(reply.json.message, cause);
  }
  assert.equal(api.seen.length, 0);
  const headers = { ...JSON_TYPE, "x-session-id": "x".repeat(256) };
  assert.equal((await send(running, "/api/search", { body: sized(32 * MiB), headers })).status, 200);

  const ask = async (session, query) => send(running, `/s/${session}/api/search?query=${query}`);
  for (const query of ["big", "small"]) assert.equal((await ask("a", query)).status, 200);
  assert.deepEqual((await ask("a", "big")).json.spendgate.available, ["small"]);
  assert.equal((await ask("b", "small")).status, 200);
  assert.match((await ask("c", "small")).json.message, /sessions/);
  assert.equal((await ask("b", "small")).status, 200);
});

test("the costliest bodies under the limit, many at once, do not exhaust the heap", TIME_CAP, async (t) => {
  const held = [];
  const server = createServer((req, res) =>
    req.resume().on("end", () => (req.url.includes("hold") ? held.push(res) : res.end())),
  );
  const running = await smallHeap(t, policy(`http://127.0.0.1:${await listen(t, server)}`, { hooks: [capAt(999)] }));
  const shapes = [
    `{"a":[${"{},".repeat(990_000)}{}]}`,
    `{${Array.from({ length: 990_000 }, (_, i) => `"key-number-${i}":0.5`)}}`,
    `{"query":"€${"x".repeat(32 * MiB - 20)}"}`,
  ];
  for (const body of shapes.map((text) => Buffer.from(text))) {
    let answered = 0;
    const calls = Array.from({ length: 10 }, () =>
      send(running, "/api/search?hold", { body, headers: JSON_TYPE }).finally(() => answered++),
    );
    await until(() => held.length + answered === calls.length);
    assert.ok(held.length > 0);
    assert.equal((await post(running, "/api/search", { query: "small" })).status, 200);
    for (const res of held.splice(0)) res.end();
    for (const { status, text } of await Promise.all(calls)) {
      if (status !== 200) assert.match(`${status} ${text}`, /^503 .*too many large request bodies/);
    }
  }
});

const needsProc = { ...TIME_CAP, skip: !existsSync("/proc/self/status") && "there is no /proc" };

function peakMiB({ child }) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) / 1024;
}

function zeros(mebibytes) {
  return Readable.from(Array(mebibytes).fill(Buffer.alloc(MiB, "0")));
}

async function countAfterPause(stream) {
  await sleep(500);
  let bytes = 0;
  for await (const chunk of stream) bytes += chunk.length;
  return bytes;
}

test("400 MiB stream each way, and through one endless event, in flat memory", needsProc, async (t) => {
  const server = createServer(async (req, res) => {
    const events = req.url.includes("chat");
    res.writeHead(200, {
      "x-got": await countAfterPause(req),
      "content-type": events ? "text/event-stream" : "text/plain",
    });
    res.write("data: ");
    zeros(400).pipe(res);
  });
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  const config = policy(url, { hooks: [capAt(9)] });
  config.gateway.upstreams.llm = { url, protocol: "openai" };
  const running = await smallHeap(t, config);
  const before = peakMiB(running);
  const [res] = await once(zeros(400).pipe(request(`${running.url}/api/upload`, { method: "PUT" })), "response");
  assert.deepEqual([Number(res.headers["x-got"]), await countAfterPause(res)], [400 * MiB, 400 * MiB + 6]);
  const chat = request(`${running.url}/llm/v1/chat/completions`, { method: "POST", headers: JSON_TYPE });
  const body = { model: "gpt-4o", messages: [], stream: true, stream_options: { include_usage: true } };
  const [events] = await once(chat.end(JSON.stringify(body)), "response");
  assert.equal(await countAfterPause(events), 400 * MiB + 6);
  assert.ok(peakMiB(running) - before < 200, `grew by ${peakMiB(running) - before} MiB`);
});

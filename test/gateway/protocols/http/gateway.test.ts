import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { tavily } from "@tavily/core";
import { gateway, policyFile } from "../../../support/gateway.ts";
import { sendJson, upstream } from "../../../support/upstream.ts";
import { cappedSearch, gate } from "../hooks.ts";

async function api(t, hooks, tool = {}) {
  const origin = await upstream(t);
  const upstreams = { api: { url: origin.url, tools: { "web.search": { match: "/search", ...tool } } } };
  const { url } = await gateway(t, { config: { execution: { hooks }, gateway: { upstreams } } });
  const send = async (query, body, type = "application/json") => {
    const headers = { "x-session-id": "s", "content-type": type };
    const reply = await fetch(`${url}/api/search?${query}`, { method: body ? "POST" : "GET", headers, body });
    return { status: reply.status, body: await reply.json() };
  };
  return { send, seen: origin.seen };
}

test("no spelling of a param slips past a gate that reads it", async (t) => {
  const { send, seen } = await api(t, [gate("tool.params.depth == 'deep'")], { params: { depth: "d" } });
  const form = "application/x-www-form-urlencoded";
  const part = (value) => `--b\r\ncontent-disposition: form-data; name="d"\r\n\r\n${value}\r\n--b--\r\n`;
  for (const [status, ...request] of [
    [403, "d=deep"],
    [403, "%64=%64eep&bad=%"],
    [403, "d=quick&d=deep"],
    [403, "d=deep&d=quick"],
    [403, "d[]=deep"],
    [403, "", '{"D":"deep"}'],
    [403, "", '{"\\u0064":"deep"}', "text/plain"],
    [403, "", '{"d":"deep"}', form],
    [403, "", '{"a":"&d=deep&"}', form],
    [403, "", part("deep"), "multipart/form-data; boundary=b"],
    [400, "d=deep", '{"d":"quick"}'],
    [400, "", '{"d":"quick","D":"deep"}'],
    [400, "", '{"d":"deep","d":"quick"}'],
  ]) {
    assert.equal((await send(...request)).status, status, request.join(" "));
  }
  assert.equal(seen.length, 0);
});

test("repeats and overlays that no gate reads pass unchanged", async (t) => {
  const { send, seen } = await api(t, [gate("tool.params.count > 5")]);
  assert.equal((await send("tag=a&tag=b&id=1&count=5", '{"id":2,"ID":3,"count":5}')).status, 200);
  assert.deepEqual(
    [seen[0].url, String(seen[0].body)],
    ["/search?tag=a&tag=b&id=1&count=5", '{"id":2,"ID":3,"count":5}'],
  );
});

test("a repeated key does not hide text from a gate", async (t) => {
  const { send } = await api(t, [gate("tool.params.q contains 'secret'")]);
  assert.equal((await send("q=the+secret+plan&q=the+secret+plan")).status, 403);
});

test("queries that look alike once decoded keep their own cache entries", async (t) => {
  const requests = [
    ["query=%FF"],
    ["query=%FE"],
    ["query=%25FF"],
    ["query=a&query=b"],
    ["query=a,b"],
    [`query=${encodeURIComponent('["a","b"]')}`],
    ["", '{"query":9007199254740992}'],
    ["", '{"query":9007199254740993}'],
    ["", '{"query":"\\ud800"}'],
    ["", '{"query":"\\ud801"}'],
    ["", '{"query":"x","Query":"y"}'],
    ["", '{"query":"x","Query":"z"}'],
    ["query=one", '{"query":"same"}'],
    ["query=two", '{"query":"same"}'],
  ];
  const { send } = await api(t, cappedSearch(requests.length));
  for (const request of requests) await send(...request);
  for (const [index, request] of requests.entries()) {
    const { body } = await send(...request);
    assert.deepEqual([body.spendgate.cached, body.n], [true, index + 1], request.join(" "));
  }
});

test("a miss is readable at the top level, and where SDKs look", async (t) => {
  const { send } = await api(t, cappedSearch(1));
  await send("query=old");
  const { status, body } = await send("query=new");
  assert.deepEqual(
    [status, Object.keys(body)[0], body.status, body.message, body.cached],
    [429, "spendgate", "rate_limited", "No searches left.", false],
  );
  assert.match(body.error, /No searches left\.\nStill available from the cache: "old"/);
  assert.equal(body.detail.error, body.error);
});

test("a Tavily user sees the warning, a marked cached answer and a usable miss", async (t) => {
  const origin = await upstream(t, ({ body }, res) => {
    const results = [{ title: "T", url: "https://example.com", content: JSON.parse(body).query, score: 1 }];
    sendJson(res, { answer: null, images: [], results, response_time: 1 });
  });
  const example = readFileSync(new URL("../../../../policies/examples/upstreams/tavily.yaml", import.meta.url), "utf8");
  const { url } = await gateway(t, {
    files: [policyFile(t, example.replace("https://api.tavily.com", origin.url))],
    config: { execution: { hooks: cappedSearch(2) } },
    env: { TAVILY_API_KEY: "tvly-injected" },
  });
  const client = tavily({ apiKey: "unused", apiBaseURL: `${url}/s/one/tavily` });
  assert.equal((await client.search("first")).answer, "One search used.");
  assert.ok(!(await client.search("second")).answer);
  const hit = await client.search("first");
  assert.match(hit.answer, /^rate_limited: No searches left\.\nThis is a cached result/);
  assert.equal(hit.results[0].content, "first");
  const miss = await client.search("third");
  assert.deepEqual(miss.results, []);
  assert.equal(miss.answer.match(/No searches left/g).length, 1);
  assert.deepEqual(
    origin.seen.map(({ headers }) => headers.authorization),
    Array(2).fill("Bearer tvly-injected"),
  );
});

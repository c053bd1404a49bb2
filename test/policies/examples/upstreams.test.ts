import assert from "node:assert/strict";
import { test } from "node:test";
import { tavily } from "@tavily/core";
import { gateway, policyFile } from "../../support/gateway.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { exampleEnv, examples, load } from "../load/support.ts";

const blocks = examples.filter(({ name }) => name.startsWith("upstreams"));

/** The ready block, pointed at a local stand-in, under one limit. */
async function serve(t, name, limit, respond) {
  const api = await upstream(t, respond);
  const block = blocks
    .find((example) => example.name.endsWith(`${name}.yaml`))
    .text.replace(/url: https:\S+/, `url: ${api.url}`);
  const config = { gateway: { limits: [{ per: "session", ...limit }] } };
  const { url } = await gateway(t, { files: [policyFile(t, block)], config, env: exampleEnv });
  return { api, base: `${url}/${name}` };
}

function send(url, body) {
  const headers = { "x-session-id": "s1", "content-type": "application/json" };
  return fetch(url, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
}

test("the ready blocks load together", async () => {
  const { upstreams } = await load(Object.fromEntries(blocks.map(({ name, text }) => [name, text])), {
    env: exampleEnv,
  });
  assert.deepEqual(
    upstreams.map(({ name }) => name),
    ["anthropic", "brave", "exa", "gemini", "openai", "serper", "tavily"],
  );
});

const messages = [{ role: "user", content: "hi" }];

for (const [name, tool, header, path, body] of [
  ["openai", "openai.chat", "authorization", "/v1/chat/completions", { model: "gpt-4o-mini", messages }],
  [
    "anthropic",
    "anthropic.messages",
    "x-api-key",
    "/v1/messages",
    { model: "claude-haiku-4-5", max_tokens: 9, messages },
  ],
  ["gemini", "gemini.generate", "x-goog-api-key", "/v1beta/models/gemini-2.5-flash:generateContent", { contents: [] }],
  ["brave", "web.search", "x-subscription-token", "/res/v1/web/search?q=owls"],
  ["tavily", "web.search", "authorization", "/search", { query: "owls" }],
  ["serper", "web.search", "x-api-key", "/search", { q: "owls" }],
  ["exa", "web.search", "x-api-key", "/search", { query: "owls" }],
]) {
  test(`${name}: a call is sent with the key, and is counted as ${tool}`, async (t) => {
    const { api, base } = await serve(t, name, { tool, calls: 1 });
    const [first, second] = [await send(base + path, body), await send(base + path, body)];
    assert.deepEqual([first.status, second.headers.get("x-spendgate-status")], [200, "rate_limited"]);
    assert.deepEqual(
      api.seen.map(({ url, headers }) => [url, headers[header]]),
      [[path, `${header === "authorization" ? "Bearer " : ""}${name}-secret`]],
    );
  });
}

test("Tavily's own SDK shows the warning, and takes a miss for an empty result that says why", async (t) => {
  const found = { query: "owls", answer: "Birds.", results: [{ title: "Owls" }], images: [], response_time: 1 };
  const { base } = await serve(t, "tavily", { calls: 1, warn_at: 1 }, (_, res) => sendJson(res, found));
  const client = tavily({ apiKey: "unused", apiBaseURL: base });
  assert.match((await client.search("owls")).answer, /used 1 of 1 calls.*Birds\.$/s);
  const { query, answer, results } = await client.search("bats");
  assert.deepEqual([query, results], ["bats", []]);
  assert.match(answer, /^rate_limited: .*used 1 of 1 calls/);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { protocolOf, requestOf } from "./support.ts";

const open = (target, options, settings) =>
  protocolOf("openai", settings).open(requestOf(target, options?.method ? options.body : { model: "m" }, options));
const VERTEX = "/v1/projects/p/locations/l/publishers";

test("model calls are named and metered under any base path", () => {
  const cases = [
    ["", "/v1/chat/completions", "chat", "m"],
    ["/v1", "/chat/completions", "chat", "m"],
    ["/v1/chat/", "/completions", "chat", "m"],
    ["/v1/chat/completions", "", "chat", "m"],
    ["/", "/v1beta/openai/chat/completions", "chat", "m"],
    ["/openai", "/deployments/prod/chat/completions?api-version=1", "chat", "prod"],
    ["", "/v1/completions", "completions", "m"],
    ["", "/v1/responses", "responses", "m"],
    ["", "/v1/responses/compact", "responses", "m"],
    ["", "/v1/embeddings", "embeddings", "m"],
    ["", "/v1/messages?beta=true", "messages", "m"],
    [
      "",
      `${VERTEX}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict`,
      "messages",
      "claude-sonnet-4-5@20250929",
    ],
    ["", "/v1beta/models/gemini-2.5-pro:generateContent", "generate", "gemini-2.5-pro"],
    [VERTEX, "/google/models/gemini-2.5-pro%3AstreamGenerateContent", "generate", "gemini-2.5-pro"],
    ["", "/v1beta/models/gemini-embedding-001:batchEmbedContents", "embeddings", "gemini-embedding-001"],
    ["", `${VERTEX}/google/models/text-embedding-005:predict`, "embeddings", "text-embedding-005"],
  ];
  for (const [basePath, target, name, model] of cases) {
    const dialogue = open(target, undefined, { basePath });
    assert.deepEqual([dialogue.tool, dialogue.model, dialogue.estimate.metered], [`llm.${name}`, model, true], target);
  }
});

test("no spelling of a model call escapes the meter", () => {
  const spellings = [
    "/V1/Chat/Completions/",
    "//v1//chat/%63ompletions",
    "/v1/chat/completions;a",
    "/v1/files/../chat/completions",
  ];
  for (const path of spellings) assert.equal(open(path).tool, "llm.chat", path);
  assert.equal(open("/v1/chat/completions", { method: "GET", body: { model: "m" } }).tool, "llm.chat");
});

test("a request that only looks free counts, and cannot be metered", () => {
  const dialogues = [
    open("/v1/messages#/messages/count_tokens"),
    open("/v1/chat/completions%3f/embeddings"),
    open("/v1/chat/completions;/../../files"),
    open("/v1beta/cachedContents", { method: "GET", headers: { "x-http-method-override": "POST" } }),
    open("/v1beta/cachedContents?%24%68ttpMethod=POST", { method: "GET" }),
  ];
  for (const { counts, estimate } of dialogues) assert.ok(counts && estimate.unmeterable);
});

test("free endpoints are not counted, and a stored reply is not charged again", () => {
  const reads = ["/v1/models", "/v1/models/org%2Fmodel", "/v1/responses/resp_1", "/v1/chat/completions"];
  const writes = [
    "/v1/messages/count_tokens",
    "/v1/responses/input_tokens",
    "/v1/moderations",
    "/v1/responses/r/cancel",
  ];
  writes.push("/v1beta/models/gemini-2.5-pro:countTokens", "/upload/v1beta/files");
  for (const dialogue of [...reads.map((path) => open(path, { method: "GET" })), ...writes.map((path) => open(path))]) {
    assert.equal(dialogue.counts, false);
    assert.equal(dialogue.reader({ status: 200, mediaType: "application/json" }), undefined);
  }
});

test("what is not sold by the token counts, with no estimate", () => {
  for (const [path, name] of [
    ["/v1/images/generations", "images"],
    ["/v1/audio/speech", "audio"],
    ["/v1/videos", "videos"],
  ]) {
    const { counts, tool, estimate } = open(path);
    assert.deepEqual({ counts, tool, estimate }, { counts: true, tool: `llm.${name}`, estimate: undefined });
  }
});

test("calls whose tokens cannot be seen say why", () => {
  const background = { method: "POST", body: { model: "gpt-5", background: true } };
  assert.match(open("/v1/responses", background).estimate.unmeterable, /background/);
  assert.match(open("/v1/responses", { method: "GET", upgrade: true }).estimate.unmeterable, /WebSocket/);
  for (const path of ["/v1/batches", "/v1/messages/batches", "/v1beta/models/g:batchGenerateContent"]) {
    assert.match(open(path).estimate.unmeterable, /batch/);
  }
  for (const path of ["/v1/threads/t/runs", "/api/chat", "/v1beta/interactions", "/v1/realtime/client_secrets"]) {
    assert.match(open(path).estimate.unmeterable, /cannot read/);
  }
});

test("only a metered call's body is read", () => {
  const protocol = protocolOf("openai");
  assert.equal(protocol.needsBody(requestOf("/v1/chat/completions", {})), true);
  assert.equal(protocol.needsBody(requestOf("/v1/audio/transcriptions", {})), false);
});

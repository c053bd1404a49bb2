import assert from "node:assert/strict";
import { test } from "node:test";
import { NO_CHARGE } from "../../../../policies/usage.ts";
import { answer, chat, follow, generate, messages, protocolOf, requestOf, responses, sse } from "./support.ts";

const tokensOf = ({ charge }) => [charge.inputTokens, charge.outputTokens, charge.estimated];
const delta = (content, more) => ({ choices: [{ index: 0, delta: { content } }], usage: null, ...more });
const usageChunk = { choices: [], usage: { prompt_tokens: 100, completion_tokens: 40 } };
const start = { type: "message_start", message: { usage: { input_tokens: 100, output_tokens: 1 } } };
const words = (text) => ({ type: "content_block_delta", delta: { type: "text_delta", text } });
const streamed = { verb: "streamGenerateContent" };
const part = (text, candidatesTokenCount, finishReason) => ({
  candidates: [{ content: { parts: [{ text }] }, finishReason }],
  usageMetadata: { promptTokenCount: 100, candidatesTokenCount },
});

test("a stream split at any byte, with LF or CRLF, gives the same charge and hides only the added chunk", () => {
  const before = sse({ choices: [], prompt_filter_results: [] }, delta('naïve "usage": {"prompt_tokens": 1} 日本'));
  for (const ending of ["\n", "\r\n"]) {
    const whole = Buffer.from(`${before}: ping\n\n${sse(usageChunk, "[DONE]")}`.replaceAll("\n", ending));
    const expected = `${before}: ping\n\n${sse("[DONE]")}`.replaceAll("\n", ending);
    for (let at = 0; at <= whole.length; at++) {
      const result = follow(chat({ stream: true }), [whole.subarray(0, at), whole.subarray(at)]);
      assert.deepEqual([...tokensOf(result), `${result.passed}`], [100, 40, false, expected], `split at ${at}`);
    }
  }
});

test("usage that the caller asked for, or that shares a chunk with content, is passed on", () => {
  assert.equal(follow(chat({ stream: true, stream_options: { include_usage: true } }), sse(usageChunk)).filters, false);
  const stream = sse(delta("Hi", { usage: usageChunk.usage }), "[DONE]").trimEnd();
  const result = follow(chat({ stream: true }), stream);
  assert.deepEqual([...tokensOf(result), `${result.passed}`], [100, 40, false, stream]);
});

test("running totals replace each other", () => {
  const chunks = [1, 40].map((completion_tokens) => delta("a", { usage: { prompt_tokens: 100, completion_tokens } }));
  assert.deepEqual(tokensOf(follow(chat({ stream: true }), sse(...chunks))), [100, 40, false]);
  const end = { type: "message_delta", usage: { input_tokens: null, output_tokens: 40 } };
  assert.deepEqual(tokensOf(follow(messages({ stream: true }), sse(start, end))), [100, 40, false]);
  assert.deepEqual(tokensOf(follow(generate({}, streamed), sse(part("a", 1), part("b", 40)))), [100, 40, false]);
});

test("Gemini's array stream is read across any split, braces in strings included", () => {
  const whole = Buffer.from(JSON.stringify([part('}\\"{', 1), part("\\", 40, "STOP")], null, 2));
  for (let at = 0; at <= whole.length; at++) {
    const chunks = [whole.subarray(0, at), whole.subarray(at)];
    assert.deepEqual(tokensOf(follow(generate({}, streamed), chunks, { mediaType: "application/json" })), [
      100,
      40,
      false,
    ]);
  }
});

test("an abandoned stream is charged its input and what was seen", () => {
  const text = "x".repeat(30);
  const broken = (dialogue, ...events) => tokensOf(follow(dialogue, sse(...events), { complete: false }));
  const openAi = chat({ stream: true, max_tokens: 1000 });
  assert.deepEqual(broken(openAi, delta(text), delta(text)), [openAi.estimate.tokens - 1000, 20, true]);
  assert.deepEqual(broken(messages({ stream: true }), start, words(text)), [100, 10, true]);
  assert.deepEqual(broken(generate({}, streamed), part(text, 25)), [100, 25, true]);
  assert.equal(broken(responses({ stream: true }), { type: "response.output_text.delta", delta: text })[1], 10);
  assert.ok(follow(chat({ stream: true }), [], { complete: false }).charge.nanodollars > 0);
});

test("a caller that leaves after the final usage is charged exactly", () => {
  assert.deepEqual(tokensOf(follow(chat({ stream: true }), sse(usageChunk), { complete: false })), [100, 40, false]);
});

test("a reply with no usage, zeros or nonsense is charged an estimate within the hold", () => {
  for (const usage of [undefined, { prompt_tokens: 0, completion_tokens: 0 }, { prompt_tokens: -5 }, "none"]) {
    const dialogue = chat({ max_tokens: 5 });
    const { charge } = answer(dialogue, { choices: [{ message: { content: "Hello" } }], usage });
    assert.deepEqual([charge.estimated, charge.nanodollars], [true, dialogue.estimate.nanodollars]);
  }
  assert.ok(follow(chat({}), "<html>", { mediaType: "text/html" }).charge.nanodollars > 0);
});

test("a call that was never answered is charged for output that the provider goes on to write", () => {
  const short = chat({ max_tokens: 200 });
  assert.equal(short.unanswered().nanodollars, short.estimate.nanodollars);
  assert.equal(chat({ max_tokens: 100_000 }).unanswered().outputTokens, 4096);
  assert.equal(chat({ stream: true }).unanswered().outputTokens, 1);
  const cut = follow(chat({ max_tokens: 200 }), '{"choi', { mediaType: "application/json", complete: false });
  assert.equal(cut.charge.outputTokens, 200);
});

test("a provider's error costs nothing, unless it came after work was done", () => {
  const error = { type: "overloaded_error", message: "Overloaded" };
  assert.deepEqual(answer(chat({}), { error }, { status: 500 }).charge, NO_CHARGE);
  for (const result of [
    answer(chat({}), { error }),
    follow(chat({ stream: true }), sse({ error })),
    follow(messages({ stream: true }), sse({ type: "error", error })),
    follow(responses({ stream: true }), sse({ type: "error", message: "Overloaded" })),
    follow(responses({ stream: true }), sse({ type: "response.failed", response: { error, usage: null } })),
    follow(generate({}, streamed), sse({ error })),
  ]) {
    assert.deepEqual([result.charge, result.error], [NO_CHARGE, "Overloaded"]);
  }
  const late = follow(messages({ stream: true }), sse(start, words("Hello!"), { type: "error", error }));
  assert.deepEqual([...tokensOf(late), late.error], [100, 2, true, "Overloaded"]);
});

test("reasoning that a compatible server counts only in the total is charged", () => {
  const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 115 };
  assert.deepEqual(tokensOf(answer(chat({}), { usage })), [10, 105, false]);
});

test("an advisor, and a model that was replaced mid-answer, are charged at their own prices", () => {
  const turn = (type, model, output_tokens) => ({ type, model, input_tokens: 1000, output_tokens });
  const cost = (...iterations) =>
    answer(messages({}), { usage: { input_tokens: 1000, output_tokens: 10, iterations } }).charge.nanodollars;
  const [sonnet, opus] = [3_150_000, 5_250_000];
  assert.equal(cost(turn("advisor_message", "claude-opus-4-8", 10), turn("message", null, 10)), sonnet + opus);
  const fallback = turn("fallback_message", "claude-opus-4-8", 10);
  assert.equal(cost(turn("message", "claude-sonnet-4-6", 10), fallback), sonnet + opus);
  assert.equal(cost(turn("message", "claude-sonnet-4-6", 0), fallback), opus);
});

test("the reply's service tier and region set the price", () => {
  const usage = { input_tokens: 1000, output_tokens: 0 };
  const cost = (asked, service_tier) =>
    answer(responses({ service_tier: asked }), { service_tier, usage }).charge.nanodollars;
  assert.deepEqual([cost("priority", "default"), cost("auto", "priority"), cost("flex", "flex")], [2.5e6, 5e6, 1.25e6]);
  assert.equal(answer(messages({}), { usage: { ...usage, inference_geo: "us" } }).charge.nanodollars, 3.3e6);
});

test("Gemini's service tiers are charged as served, or else as asked but with no discount", () => {
  const cost = (serviceTier, served) =>
    answer(generate({ serviceTier }), { usageMetadata: { promptTokenCount: 1000, ...served } }).charge.nanodollars;
  assert.deepEqual([cost(), cost("priority"), cost("flex")], [300_000, 540_000, 300_000]);
  assert.equal(cost("priority", { serviceTier: "standard" }), 300_000);
  assert.equal(cost("flex", { serviceTier: "flex" }), 150_000);
  assert.equal(cost(undefined, { trafficType: "ON_DEMAND_PRIORITY" }), 540_000);
  const perToken = (body) => generate(body).estimate.openOutput.nanodollarsPerToken;
  assert.deepEqual([perToken({}), perToken({ service_tier: "priority" })], [2500, 4500]);
});

test("server-side searches are charged their fees", () => {
  const output = [
    { type: "web_search_call", action: { type: "search" } },
    { type: "web_search_call", action: { type: "open_page" } },
    { type: "file_search_call" },
  ];
  assert.equal(answer(responses({}), { output, usage: { input_tokens: 1 } }).charge.nanodollars, 12_502_500);
  const grounded = (modelVersion, webSearchQueries) =>
    answer(generate({}), {
      modelVersion,
      candidates: [{ groundingMetadata: { webSearchQueries } }],
      usageMetadata: { promptTokenCount: 1 },
    }).charge.nanodollars;
  const fee = (model) => grounded(model, ["a", "b"]) - grounded(model, []);
  assert.deepEqual([fee("gemini-2.5-flash"), fee("gemini-3.6-flash")], [35e6, 28e6]);
});

test("embeddings are charged from the end of a reply of any size", () => {
  const open = () =>
    protocolOf("openai").open(requestOf("/v1/embeddings", { model: "text-embedding-3-small", input: "a" }));
  const vectors = Array(50).fill("0.123456,".repeat(8000));
  const chunks = ['{"data":[', ...vectors, '0],"usage":{"prompt_tokens":12', '34,"total_tokens":1234}}'];
  const { charge } = follow(open(), chunks, { mediaType: "application/json" });
  assert.deepEqual([charge.inputTokens, charge.outputTokens, charge.nanodollars], [1234, 0, 24_680]);
  assert.deepEqual(tokensOf(answer(open(), { data: [] })), [open().estimate.tokens, 0, true]);
});

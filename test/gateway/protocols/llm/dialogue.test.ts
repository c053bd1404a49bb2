import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, chat, generate, messages, protocolOf, requestOf, responses, sent } from "./support.ts";

const inputOf = (open) => open({}).estimate.tokens - 16_384;
const outputHeld = (body) => chat(body).estimate.tokens - inputOf(chat);

test("the hold is the input plus the declared limit for each choice", () => {
  const input = inputOf(chat);
  const { tokens, nanodollars, openOutput } = chat({ max_tokens: 100, n: 3 }).estimate;
  assert.deepEqual([tokens, nanodollars, openOutput], [input + 300, input * 2500 + 300 * 10_000, undefined]);
});

test("a call with no limit holds 16,384 tokens a choice, which the gateway may lower", () => {
  assert.deepEqual(chat({ n: 2 }).estimate.openOutput, { limit: 16_384, choices: 2, nanodollarsPerToken: 10_000 });
});

test("no way of writing a limit holds less than an upstream might allow", () => {
  const cases = [
    [{ max_tokens: "50000" }, 50_000],
    [{ max_tokens: 10, n: "4" }, 40],
    [{ max_tokens: 10, n: -1 }, 10],
    [{ max_tokens: 10.5 }, 11],
    [{ max_tokens: 10, max_completion_tokens: 900 }, 900],
    [{ max_tokens: null, max_completion_tokens: 900 }, 900],
    [{ max_tokens: -1, max_completion_tokens: 900 }, 16_384],
    ...[null, -1, 0, "many", [5]].map((max_tokens) => [{ max_tokens }, 16_384]),
    [{ max_tokens: 1e300, n: 1e300 }, 1e9],
  ];
  for (const [body, tokens] of cases) {
    const held = outputHeld(body);
    assert.ok(held >= tokens && held < tokens + 10, `${JSON.stringify(body)} holds ${held}`);
  }
});

test("a request that an upstream could read another way is refused", () => {
  const open = (text) => () => protocolOf("openai").open(requestOf("/v1/chat/completions", text));
  assert.throws(open('{"max_tokens":1,"Max_Tokens":9000}'), /Spell it "max_tokens"/);
  assert.throws(open('{"model":"a","model":"b"}'), /repeats the key "model"/);
  assert.throws(open("[]"), /JSON object/);
  assert.throws(open(undefined), /JSON object/);
  assert.throws(open({ model: "m".repeat(257) }), /at most 256 characters/);
  assert.throws(() => generate({ generationConfig: {}, generation_config: {} }), /both/);
});

test("Gemini's limit and candidates are read in either spelling", () => {
  for (const body of [
    { generationConfig: { maxOutputTokens: 9000, candidateCount: 2 } },
    { generation_config: { max_output_tokens: "9000", candidateCount: 2 } },
    { generationConfig: { maxOutputTokens: 9000, candidate_count: 2 } },
  ]) {
    const { tokens, openOutput } = generate(body).estimate;
    assert.ok(tokens > 18_000 && tokens < 18_100 && openOutput === undefined);
  }
});

test("a legacy completion is held for each prompt and each best_of", () => {
  const body = { prompt: ["a", "b", "c"], best_of: 5, n: 2, max_tokens: 100 };
  assert.equal(Math.floor(protocolOf("openai").open(requestOf("/v1/completions", body)).estimate.tokens / 100), 15);
});

test("the hold covers the dearest way that the same tokens could be billed", () => {
  const text = "lorem ipsum ".repeat(500);
  const covers = (dialogue, reply) => {
    const { charge } = answer(dialogue, reply(dialogue.estimate.tokens - 1000));
    assert.equal(dialogue.estimate.nanodollars, charge.nanodollars);
  };
  const system = (cache_control) => [{ type: "text", text, cache_control }];
  const written = (tokens, more) => ({ usage: { cache_creation_input_tokens: tokens, output_tokens: 1000, ...more } });
  covers(messages({ system: text }), (input_tokens) => ({ usage: { input_tokens, output_tokens: 1000 } }));
  covers(messages({ system: system({ type: "ephemeral" }) }), written);
  covers(messages({ cache_control: { type: "ephemeral" }, speed: "fast" }), (n) => written(n, { speed: "fast" }));
  covers(messages({ system: system({ type: "ephemeral", ttl: "1h" }) }), (n) =>
    written(n, { cache_creation: { ephemeral_1h_input_tokens: n } }),
  );
  covers(messages({ tools: [{ type: "web_search_20250305", max_uses: 3 }] }), (input_tokens) => ({
    usage: { input_tokens, output_tokens: 1000, server_tool_use: { web_search_requests: 3 } },
  }));
  covers(responses({ model: "gpt-5.6-sol", input: text, max_output_tokens: 1000 }), (n) => ({
    usage: { input_tokens: n, input_tokens_details: { cache_write_tokens: n }, output_tokens: 1000 },
  }));
  for (const [asked, service_tier] of [
    ["priority", "priority"],
    ["flex", "default"],
  ]) {
    covers(responses({ service_tier: asked, max_output_tokens: 1000 }), (input_tokens) => ({
      service_tier,
      usage: { input_tokens, output_tokens: 1000 },
    }));
  }
});

test("an affordable limit is written where that server will read it", () => {
  const edits = { outputLimit: 500 };
  assert.equal(sent(chat({}), edits).max_completion_tokens, 500);
  assert.equal(sent(chat({ model: "llama3" }), edits).max_tokens, 500);
  assert.equal(sent(chat({ max_tokens: -1 }), edits).max_tokens, 500);
  assert.equal(sent(responses({ max_output_tokens: null }), edits).max_output_tokens, 500);
  assert.equal(sent(messages({ max_tokens: undefined }), edits).max_tokens, 500);
  assert.deepEqual(sent(generate({}), edits).generationConfig, { maxOutputTokens: 500 });
  assert.deepEqual(sent(generate({ generation_config: { seed: 1, max_output_tokens: 0 } }), edits).generation_config, {
    seed: 1,
    max_output_tokens: 500,
  });
});

test("a hook's edits apply, and cannot lift an affordable limit", () => {
  const set = (max_tokens) => sent(chat({ user: "u" }), { set: { max_tokens }, remove: ["user"], outputLimit: 500 });
  assert.deepEqual([set(100).max_tokens, set(9000).max_tokens, set(100).user], [100, 500, undefined]);
});

test("a request that needs no edit goes as the caller's own bytes", () => {
  assert.equal(sent(chat({})), undefined);
  assert.equal(sent(chat({ stream: true, stream_options: { include_usage: true } }), {}), undefined);
});

test("asking for usage keeps every other byte", () => {
  const text = '{ "seed": 12345678901234567890, "stream": true, "stream_options": {"a": 1.0} }';
  const { body } = protocolOf("openai").open(requestOf("/v1/chat/completions", text)).outgoing(undefined);
  assert.equal(`${body}`, text.replace("1.0", '1.0,"include_usage":true'));
  assert.deepEqual(sent(chat({ stream: true, stream_options: null })).stream_options, { include_usage: true });
});

test("params are still there after the call has left, and include the model from the path", () => {
  const dialogue = generate({ cachedContent: "c" }, { verb: "streamGenerateContent?key=secret" });
  dialogue.outgoing(undefined);
  const { model, key, cachedContent } = dialogue.params();
  assert.deepEqual([model, key, cachedContent], ["gemini-2.5-flash", undefined, "c"]);
});

test("refusals take the shape of the API that was called, with the notice first", () => {
  const spendgate = { status: "rate_limited", message: "Spent." };
  const refusal = (dialogue) => `${dialogue.refusal(429, spendgate).body}`;
  const shaped = (error) => JSON.stringify({ spendgate, ...error });
  const message = "Spent.";
  assert.equal(
    refusal(chat({})),
    shaped({ error: { message, type: "rate_limit_error", param: null, code: "rate_limited" } }),
  );
  assert.equal(refusal(generate({})), shaped({ error: { code: 429, message, status: "RESOURCE_EXHAUSTED" } }));
  assert.equal(
    refusal(protocolOf("openai").open(requestOf("/v1/messages", {}))),
    shaped({ type: "error", error: { type: "rate_limit_error", message }, request_id: null }),
  );
});

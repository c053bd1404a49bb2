import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { ApiError, GoogleGenAI } from "@google/genai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";
import { sendJson } from "../../../support/upstream.ts";
import { completion, onEachStore, openStream, provider } from "./sockets.ts";
import { hello, sse } from "./support.ts";

const named = (...events) => events.map((event) => `event: ${event.type}\n${sse(event)}`).join("");
const usage = { input_tokens: 8, output_tokens: 100 };
const outputText = { type: "output_text", text: "Hi", annotations: [] };
const item = { type: "message", id: "m", role: "assistant", content: [outputText] };
const response = {
  id: "r",
  object: "response",
  created_at: 1,
  model: "flat",
  status: "completed",
  output: [item],
  usage,
};
const message = { id: "m", type: "message", role: "assistant", model: "flat", content: [], usage };
const candidate = {
  candidates: [{ content: { role: "model", parts: [{ text: "Hi" }] }, finishReason: "STOP" }],
  usageMetadata: { promptTokenCount: 8, candidatesTokenCount: 100 },
};

/** By the end of the path: a reply that says "Hi" in 100 tokens, whole and as a stream. */
const replies = {
  completions: [
    completion(),
    sse(
      { choices: [{ index: 0, delta: { role: "assistant", content: "Hi" }, finish_reason: "stop" }] },
      { ...completion(), choices: [] },
      "[DONE]",
    ),
  ],
  responses: [
    response,
    named(
      { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
      { type: "response.output_item.added", output_index: 0, item: { ...item, content: [] } },
      { type: "response.output_text.delta", item_id: "m", output_index: 0, content_index: 0, delta: "Hi" },
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response },
    ),
  ],
  messages: [
    { ...message, content: [{ type: "text", text: "Hi" }], stop_reason: "end_turn" },
    named(
      { type: "message_start", message: { ...message, usage: { input_tokens: 8, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Hi" } },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 100 } },
      { type: "message_stop" },
    ),
  ],
  Content: [candidate, sse(candidate)],
};

function respond({ url, body }, res) {
  const [whole, stream] = replies[/(completions|responses|messages|Content)(?:\?|$)/.exec(url)[1]];
  if (JSON.parse(body).stream || url.endsWith("alt=sse")) openStream(res).end(stream);
  else sendJson(res, whole);
}

async function joined(stream, textOf) {
  let text = "";
  for await (const event of await stream) text += textOf(event) ?? "";
  return text;
}

const model = "flat";
const ask = { model, max_tokens: 100, messages: hello };

function vercel(languageModel) {
  const call = { model: languageModel, prompt: "Hello", maxOutputTokens: 100, maxRetries: 0 };
  return [async () => (await generateText(call)).text, () => joined(streamText(call).textStream, String)];
}

/** For each client: the protocol, its error at a spent cap, and a way to call it whole and streamed. */
const clients = {
  "openai, chat": [
    "openai",
    OpenAI.RateLimitError,
    (base, fetch) => {
      const { completions } = new OpenAI({ baseURL: `${base}/v1`, apiKey: "key", fetch }).chat;
      return [
        async () => (await completions.create(ask)).choices[0].message.content,
        // Reading choices[0] throws on a usage chunk that was not asked for.
        () => joined(completions.create({ ...ask, stream: true }), (chunk) => chunk.choices[0].delta.content),
      ];
    },
  ],
  "openai, responses": [
    "openai",
    OpenAI.RateLimitError,
    (base, fetch) => {
      const { responses } = new OpenAI({ baseURL: `${base}/v1`, apiKey: "key", fetch });
      const call = { model, input: "Hello", max_output_tokens: 100 };
      return [
        async () => (await responses.create(call)).output_text,
        () => joined(responses.create({ ...call, stream: true }), (event) => event.delta),
      ];
    },
  ],
  Anthropic: [
    "anthropic",
    Anthropic.RateLimitError,
    (baseURL, fetch) => {
      const { messages } = new Anthropic({ baseURL, apiKey: "key", fetch });
      return [async () => (await messages.create(ask)).content[0].text, () => messages.stream(ask).finalText()];
    },
  ],
  Google: [
    "gemini",
    ApiError,
    (baseUrl) => {
      const { models } = new GoogleGenAI({ apiKey: "key", vertexai: false, httpOptions: { baseUrl } });
      const call = { model, contents: "Hello", config: { maxOutputTokens: 100 } };
      return [
        async () => (await models.generateContent(call)).text,
        () => joined(models.generateContentStream(call), (chunk) => chunk.text),
      ];
    },
  ],
  "Vercel ai, OpenAI responses": [
    "openai",
    Error,
    (base) => vercel(createOpenAI({ baseURL: `${base}/v1`, apiKey: "key" })(model)),
  ],
  "Vercel ai, OpenAI chat": [
    "openai",
    Error,
    (base) => vercel(createOpenAI({ baseURL: `${base}/v1`, apiKey: "key" }).chat(model)),
  ],
  "Vercel ai, Anthropic": [
    "anthropic",
    Error,
    (base) => vercel(createAnthropic({ baseURL: `${base}/v1`, apiKey: "key" })(model)),
  ],
};

function counted() {
  const attempts = [];
  const counting = async (...args) => {
    const response = await fetch(...args);
    attempts.push(response.status);
    return response;
  };
  return { attempts, counting };
}

for (const [name, [protocol, errorClass, connect]] of Object.entries(clients)) {
  test(`${name}: works whole and streamed, then raises its own error with our message`, async (t) => {
    const limits = [{ id: "session_bill", per: "session", usd: 0.2 }];
    const { url, seen, spent } = await provider(t, { protocol, respond, limits });
    const { attempts, counting } = counted();
    const [whole, streamed] = connect(`${url}/s/run-1/llm`, counting);
    assert.deepEqual([await whole(), await streamed()], ["Hi", "Hi"]);
    assert.deepEqual(await spent(2), { tokens: 216, nanodollars: 0.2e9 });
    await assert.rejects(whole(), (error) => {
      assert.ok(error instanceof errorClass, error);
      assert.equal(error.status ?? error.statusCode, 429);
      assert.match(error.message, /\$0\.20/);
      return true;
    });
    assert.equal(seen.length, 2);
    if (connect.length === 2) assert.deepEqual(attempts, [200, 200, 429]);
  });
}

test("Vercel ai's default retries end at a spent cap, with our message", async (t) => {
  const { url } = await provider(t, { respond, limits: [{ id: "session_bill", per: "session", usd: 0.05 }] });
  const languageModel = createOpenAI({ baseURL: `${url}/llm/v1`, apiKey: "key" })(model);
  await assert.rejects(generateText({ model: languageModel, prompt: "Hello", maxOutputTokens: 100 }), /\$0\.05/);
});

onEachStore((provider) => {
  test("the openai SDK makes one attempt at a spent cap", async (t) => {
    const { url } = await provider(t, { respond, limits: [{ id: "cap", per: "session", calls: 1 }] });
    const { attempts, counting } = counted();
    const { completions } = new OpenAI({ baseURL: `${url}/llm/v1`, apiKey: "key", fetch: counting }).chat;
    await completions.create(ask);
    await assert.rejects(completions.create(ask), OpenAI.RateLimitError);
    assert.deepEqual(attempts, [200, 429]);
  });

  test("the openai SDK retries a short rate limit to success", async (t) => {
    const limits = [{ id: "rate", per: "session", calls: 1, window: "500ms" }];
    const { url, seen } = await provider(t, { respond, limits });
    const { attempts, counting } = counted();
    const { completions } = new OpenAI({ baseURL: `${url}/llm/v1`, apiKey: "key", fetch: counting }).chat;
    while (!attempts.includes(429)) await completions.create(ask);
    assert.deepEqual([attempts.at(-1), seen.length], [200, attempts.filter((status) => status === 200).length]);
  });
});

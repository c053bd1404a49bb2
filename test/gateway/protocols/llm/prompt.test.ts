import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { getEncoding } from "js-tiktoken";
import { chat, generate, messages, protocolOf, requestOf, responses, sent } from "./support.ts";

const tokenizers = [getEncoding("o200k_base"), getEncoding("cl100k_base")];
const counts = (text) => tokenizers.map((tokenizer) => tokenizer.encode(text).length);
const installed = (path) => readFileSync(new URL(`../../../../node_modules/${path}`, import.meta.url), "utf8");
const noise = (bytes) => createHash("shake256", { outputLength: bytes }).update("seed").digest();
const drawn = (count, draw) => Array.from(new Uint16Array(Uint8Array.from(noise(count * 2)).buffer), draw).join("");
const translated = (language) =>
  Object.values(JSON.parse(installed(`typescript/lib/${language}/diagnosticMessages.generated.json`))).join(" ");

const inputOf = ({ estimate }) => estimate.tokens - 1;
const held = (content) => inputOf(chat({ max_tokens: 1, messages: [{ role: "user", content }] }));

/** Each text, and the most that its estimate may be as a multiple of the larger real count. */
const texts = {
  prose: [installed("typescript/LICENSE.txt").replace(/\s+/g, " "), 2],
  "short words": ["I am a cat. It is on my mat, so we go to it. ".repeat(50), 2],
  code: [installed("undici/lib/core/request.js"), 2],
  "minified code": [installed("uplot/dist/uPlot.iife.min.js"), 2],
  JSON: [installed("undici/package.json"), 2],
  digits: [drawn(900, (n) => `${n} `), 2.5],
  "single digits": [drawn(900, (n) => `${n % 10} `), 2],
  base64: [noise(3000).toString("base64"), 1.5],
  hex: [noise(1500).toString("hex"), 2],
  "random ASCII": [drawn(3000, (n) => String.fromCharCode(32 + (n % 95))), 1.5],
  emoji: [drawn(500, (n) => `${String.fromCodePoint(0x1f300 + (n % 700))}${n % 5 ? "" : " "}`), 2],
  "rare Han": [drawn(900, (n, at) => (at % 12 ? String.fromCharCode(0x4e00 + (n % 20_000)) : "。")), 1.5],
  "rare Hangul": [drawn(900, (n, at) => (at % 6 ? String.fromCharCode(0xac00 + (n % 11_000)) : " ")), 1.5],
  Chinese: [translated("zh-cn"), 2.5],
  "traditional Chinese": [translated("zh-tw"), 2],
  Japanese: [translated("ja"), 2],
  Korean: [translated("ko"), 3],
  Russian: [translated("ru"), 2.6],
  Polish: [translated("pl"), 2],
  Turkish: [translated("tr"), 2],
};

for (const [kind, [whole, slack]] of Object.entries(texts)) {
  test(`the input estimate covers real tokenizers on ${kind}, read in full or sampled`, () => {
    const text = whole.slice(0, 4000);
    const real = Math.max(...counts(text));
    assert.ok(held(text) >= real, `${held(text)} < ${real}`);
    assert.ok(held(text) <= real * slack * 1.1, `${held(text)} is far above ${real}`);
    const sampled = held(text.repeat(120)) / 120;
    assert.ok(sampled >= real && sampled <= real * slack * 1.2, `${sampled} against ${real}`);
  });
}

test("a dense passage in a long prompt is not missed", () => {
  const prose = texts.prose[0].repeat(25);
  const dense = noise(30_000).toString("base64");
  assert.ok(held(prose + dense + prose) - held(prose + prose) > dense.length * 0.72);
});

test("tool definitions, tool results and system prompts count as input", () => {
  const schema = JSON.parse(texts.JSON[0]);
  const real = Math.max(...counts(JSON.stringify(schema)));
  const tool = { type: "function", function: { name: "f", parameters: schema } };
  assert.ok(inputOf(chat({ max_tokens: 1, tools: [tool] })) >= real);
  assert.ok(inputOf(messages({ max_tokens: 1, system: JSON.stringify(schema) })) >= real);
  const contents = [{ parts: [{ functionResponse: { name: "f", response: schema } }] }];
  assert.ok(inputOf(generate({ contents, generationConfig: { maxOutputTokens: 1 } })) >= real);
});

const data = noise(1_500_000).toString("base64");
const pdf = Buffer.concat([Buffer.from("%PDF /Type /Pages /Type /Page /Type/Page "), noise(1_500_000)]).toString(
  "base64",
);
const inChat = (part) => held([part]);
const inResponses = (part) => inputOf(responses({ max_output_tokens: 1, input: [{ role: "user", content: [part] }] }));
const inMessages = (part) => inputOf(messages({ max_tokens: 1, messages: [{ role: "user", content: [part] }] }));
const inGemini = (part) =>
  inputOf(generate({ contents: [{ parts: [part] }], generationConfig: { maxOutputTokens: 1 } }));

test("a large image, PDF or recording is held as what it is, not as text", () => {
  const url = `data:image/png;base64,${data}`;
  const file_data = `data:application/pdf;base64,${pdf}`;
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data } };
  const cases = [
    [inChat({ type: "image_url", image_url: { url } }), 2500],
    [inChat({ type: "file", file: { file_data } }), 6000],
    [inChat({ type: "input_audio", input_audio: { data, format: "wav" } }), 12_000],
    [inResponses({ type: "input_image", image_url: url }), 2500],
    [inResponses({ type: "input_file", file_data }), 6000],
    [inMessages(image), 4800],
    [inMessages({ type: "tool_result", content: [image] }), 4800],
    [inMessages({ type: "document", source: { type: "base64", media_type: "application/pdf", data: pdf } }), 6000],
    [inGemini({ inlineData: { mimeType: "image/jpeg", data } }), 2500],
    [inGemini({ inline_data: { mime_type: "application/pdf", data } }), 90_000],
    [inGemini({ fileData: { mimeType: "video/mp4", fileUri: "files/1" } }), 10_000],
  ];
  for (const [tokens, media] of cases) assert.ok(tokens >= media && tokens < media + 60, `${tokens} for ${media}`);
});

test("base64 that the model will read as text is held as text", () => {
  const text = data.slice(0, 40_000);
  const cases = [
    held(`data:image/png;base64,${text}`),
    inMessages({ type: "document", source: { type: "text", media_type: "text/plain", data: text } }),
    inMessages({ type: "tool_use", input: { type: "image", source: { data: text } } }),
    inGemini({ inlineData: { mimeType: "text/plain", data: btoa(text) } }),
    inGemini({ functionResponse: { response: { signature: text } } }),
  ];
  for (const tokens of cases) assert.ok(tokens > 29_000, `${tokens}`);
});

test("a prompt that is already tokens is held at its length", () => {
  const input = [Array(5000).fill(91_234)];
  const request = requestOf("/v1/embeddings", { model: "text-embedding-3-small", input });
  const { tokens } = protocolOf("openai").open(request).estimate;
  assert.ok(tokens >= 5000 && tokens < 5010, `${tokens}`);
});

test("a long text is held alike whether it is written plainly, in escapes, or under an escaped name", () => {
  const escapeAll = (json) =>
    json.replace(/[^\0-~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const open = (json) => inputOf(protocolOf("openai").open(requestOf("/v1/chat/completions", json)));
  const jsonOf = (content, user) => JSON.stringify({ model: "gpt-4o", max_tokens: 1, user, messages: [{ content }] });
  for (const [kind, [whole]] of Object.entries(texts)) {
    // Short enough to be read in full, in a body that is large enough to be cut.
    const short = jsonOf(whole.slice(0, 1200), "u".repeat(20_000));
    const parsed = (json) => open(json.replace('"messages"', '"m\\u0065ssages"'));
    assert.deepEqual([open(short), open(escapeAll(short))], [parsed(short), parsed(short)], kind);
    const long = jsonOf(whole.slice(0, 4000).repeat(100));
    for (const json of [long, escapeAll(long)]) assert.ok(Math.abs(open(json) / parsed(long) - 1) < 0.1, kind);
  }
});

test("a long conversation of short and long turns in many scripts is covered", () => {
  const turns = Object.values(texts).flatMap(([whole]) => [3, 40, 300, 1000].map((length) => whole.slice(0, length)));
  const real = turns.reduce((sum, turn) => sum + Math.max(...counts(turn)) + 3, 0);
  for (let repeats = 1; repeats <= 32; repeats++) {
    const messages = Array(repeats)
      .fill(turns)
      .flat()
      .map((content) => ({ role: "user", content }));
    const ratio = inputOf(chat({ max_tokens: 1, messages })) / (real * repeats);
    assert.ok(ratio >= 1 && ratio <= 2, `${ratio} at ${repeats}`);
  }
});

test("text beside a large image is read in full", () => {
  const text = { type: "text", text: texts.code[0].slice(0, 4000) };
  const imageOf = (url) => ({ type: "image_url", image_url: { url } });
  assert.equal(held([text, imageOf(`data:image/png;base64,${data}`)]), held([text, imageOf("https://example.com/a")]));
});

test("a long prompt's settings, params and bytes are the caller's own", () => {
  const messages = [{ role: "user", content: texts.code[0].repeat(5) }];
  const dialogue = chat({ messages, n: `${" ".repeat(300)}3` });
  assert.equal(dialogue.estimate.openOutput.choices, 3);
  assert.deepEqual(dialogue.params().messages, messages);
  assert.deepEqual(sent(dialogue, { set: { model: "gpt-4o-mini" } }).messages, messages);
});

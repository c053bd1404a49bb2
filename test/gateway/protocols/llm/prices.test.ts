import assert from "node:assert/strict";
import { test } from "node:test";
import { calcPrice, waitForUpdate } from "@pydantic/genai-prices";
import fc from "fast-check";
import { PriceBook } from "../../../../gateway/protocols/llm/prices.ts";
import { ratesFor, tokenCost } from "../../../../gateway/protocols/llm/rates.ts";
import { Usage } from "../../../../gateway/protocols/llm/usage.ts";
import { answer, chat, messages, priced, upstreamOf } from "./support.ts";

const providers = await waitForUpdate();
const listed = providers.flatMap(({ id, models }) => models.map((model) => ({ provider: id, model })));
const books = new Map(providers.map(({ id }) => [id, new PriceBook(upstreamOf("openai", { provider: id }), id)]));

const PARTS = ["text", "read", "write", "hour", "audio", "cachedAudio", "image", "cachedImage", "video"];
const OUTPUT_PARTS = ["answer", "reasoning", "speech", "drawn", "filmed", "webSearches", "fileSearches"];
const amount = fc.oneof(fc.constant(0), fc.nat(2000), fc.nat(90_000));
const parts = fc.record(Object.fromEntries([...PARTS, ...OUTPUT_PARTS].map((name) => [name, amount])));
const instants = fc.integer({ min: Date.UTC(2024, 0), max: Date.UTC(2028, 0) });
const tiers = fc.constantFrom(undefined, "default", "flex", "priority", "fast");

function usageOf(p) {
  return Object.assign(new Usage(), {
    input: PARTS.reduce((sum, name) => sum + p[name], 0),
    cacheRead: p.read + p.cachedAudio + p.cachedImage,
    cacheWrite: p.write + p.hour,
    cacheWriteHour: p.hour,
    inputAudio: p.audio + p.cachedAudio,
    cachedAudio: p.cachedAudio,
    inputImage: p.image + p.cachedImage,
    cachedImage: p.cachedImage,
    inputVideo: p.video,
    output: p.answer + p.reasoning + p.speech + p.drawn + p.filmed,
    reasoning: p.reasoning,
    outputAudio: p.speech,
    outputImage: p.drawn,
    outputVideo: p.filmed,
  });
}

/** False if either side has no price by the token. */
function agrees({ provider, model }, p, nowMs, tier) {
  const usage = usageOf(p);
  const expected = calcPrice(
    {
      input_tokens: usage.input,
      cache_read_tokens: usage.cacheRead,
      cache_write_tokens: usage.cacheWrite,
      cache_write_1h_tokens: usage.cacheWriteHour,
      input_audio_tokens: usage.inputAudio,
      cache_audio_read_tokens: usage.cachedAudio,
      input_image_tokens: usage.inputImage,
      cache_image_read_tokens: usage.cachedImage,
      input_video_tokens: usage.inputVideo,
      output_tokens: usage.output,
      output_reasoning_tokens: usage.reasoning,
      output_audio_tokens: usage.outputAudio,
      output_image_tokens: usage.outputImage,
      output_video_tokens: usage.outputVideo,
      web_searches: p.webSearches,
      storage_searches: p.fileSearches,
    },
    model.id,
    { providerId: provider, timestamp: new Date(nowMs), priceContext: tier && { service_tier: tier } },
  );
  const card = books.get(provider).card(model.id, undefined, tier, nowMs);
  if (card === undefined) {
    assert.equal(expected?.model_price.input_mtok, undefined, `${provider} ${model.id} is listed`);
    return false;
  }
  const rates = ratesFor(card, usage.input);
  const fees = rates.request + p.webSearches * rates.webSearch + p.fileSearches * rates.fileSearch;
  const ours = tokenCost(rates, usage) + fees;
  assert.ok(Math.abs(ours - expected.total_price * 1e9) < 0.5, `${provider} ${model.id}: ${ours} nanodollars`);
  return true;
}

test("every listed model costs what the price library says, to the nanodollar", () => {
  const cases = fc.sample(fc.tuple(parts, instants, tiers), { seed: 4, numRuns: listed.length });
  const compared = listed.filter((entry, n) => agrees(entry, ...cases[n]));
  assert.ok(compared.length > 1500, `only ${compared.length} models were compared`);
});

test("prices that change with the date, the hour or the service tier agree with the library", () => {
  const varying = listed.filter(({ model }) => Array.isArray(model.prices) || model.price_variants);
  fc.assert(
    fc.property(fc.constantFrom(...varying), parts, instants, tiers, (...args) => void agrees(...args)),
    { seed: 4, numRuns: 1500 },
  );
});

test("the long-prompt rate starts one token past the threshold", () => {
  const cost = (prompt_tokens) =>
    answer(chat({ model: "gpt-5.4" }), { usage: { prompt_tokens, completion_tokens: 0 } }).charge.nanodollars;
  assert.equal(cost(272_000), 272_000 * 2500);
  assert.equal(cost(272_001), 272_001 * 5000);
});

test("a remembered price gives way at the instant the list changes it", () => {
  const inputRate = (time) =>
    books.get("deepseek").card("deepseek-reasoner", undefined, undefined, Date.parse(time))[0];
  const peak = inputRate("2025-06-01T16:29:59.999Z").input;
  assert.ok(inputRate("2025-06-01T16:30:00.000Z").input < peak);
});

const usage = { prompt_tokens: 1000, completion_tokens: 100 };
const cost = (dialogue, reply) => answer(dialogue, { usage, ...reply }).charge.nanodollars;

test("the upstream's prices beat the list, which beats the default price", () => {
  const settings = { prices: [priced("gpt-4o", { input: 1, output: 2 })], defaultPrice: { input: 15, output: 75 } };
  assert.equal(cost(chat({}, settings)), 1_200_000);
  assert.equal(cost(chat({ model: "gpt-4o-mini" }, settings)), 210_000);
  assert.equal(cost(chat({ model: "house-model" }, settings)), 22_500_000);
});

test("the model that answered sets the price, unless the operator priced the one that was asked for", () => {
  assert.equal(cost(chat({ model: "gpt-4o-mini" }), { model: "gpt-4o-2024-08-06" }), 3_500_000);
  assert.equal(cost(chat({ model: "gpt-4o-mini" }), { model: "unheard-of" }), 210_000);
  const prices = [priced("gpt-4o", { input: 1, output: 2 })];
  assert.equal(cost(chat({}, { prices }), { model: "gpt-4o-2024-08-06" }), 1_200_000);
});

test("a model with no price by the token has no dollar estimate", () => {
  for (const model of ["house-model", "whisper-1", undefined]) {
    assert.equal(chat({ model }).estimate.nanodollars, undefined, model);
  }
});

test("the provider is the one named, else the one at that address, else the protocol's", () => {
  const model = "llama-3.3-70b-versatile";
  assert.equal(chat({ model }).estimate.nanodollars, undefined);
  assert.ok(chat({ model }, { origin: "https://api.groq.com", basePath: "/openai" }).estimate.nanodollars > 0);
  assert.ok(chat({ model }, { provider: "groq" }).estimate.nanodollars > 0);
});

test("an operator's price covers cache reads, writes and one-hour writes", () => {
  const prices = [priced("mine", { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 })];
  const usage = {
    input_tokens: 1,
    cache_read_input_tokens: 10,
    cache_creation_input_tokens: 1100,
    cache_creation: { ephemeral_1h_input_tokens: 1000 },
    output_tokens: 2,
  };
  assert.equal(cost(messages({ model: "mine" }, { prices }), { usage }), 3000 + 3000 + 375_000 + 6_000_000 + 30_000);
});

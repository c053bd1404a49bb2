import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { calcPrice } from "@pydantic/genai-prices";
import fc from "fast-check";
import { corpus, needsCorpus } from "../../../support/needs.ts";
import { provider } from "./sockets.ts";
import { follow, hello, protocolOf, requestOf } from "./support.ts";

/** What each provider bills: all input, all output, and the cache reads and writes within the input. */
const billed = {
  "openai-chat-cached.json": [1149, 353, 1024, 0],
  "openai-chat-cache-write.json": [4020, 4, 0, 4012],
  "openai-chat-stream-tool-call.sse": [53, 15, 0, 0],
  "openai-responses-cached-reasoning.json": [1493, 125, 1280, 0],
  "openai-responses-reasoning.json": [11, 327, 0, 0],
  "openai-responses-stream-tool-call.sse": [255, 16, 0, 0],
  "openai-responses-stream-reasoning.sse": [53, 469, 0, 0],
  "anthropic-cache-write.json": [4 + 1163, 187, 0, 1163],
  "anthropic-cache-read-write.json": [3 + 1111 + 418, 33, 1111, 418],
  "anthropic-stream-cache-read.sse": [4 + 1165, 221, 1165, 0],
  "anthropic-stream-server-tool.sse": [4714, 304, 0, 0],
  "anthropic-stream-compaction.sse": [181 + 100 + 55_096, 8 + 83, 55_096, 0],
  "gemini-cached-thoughts.json": [3520, 2 + 42, 3512, 0],
  "gemini-stream-text.sse": [13, 8, 0, 0],
  "gemini-stream-tool-use.sse": [32 + 4610, 25 + 37, 0, 0],
  "gemini-stream-json-array.json": [11, 2 + 291, 0, 0],
};

function recordings() {
  return JSON.parse(readFileSync(corpus("recorded", "index.json"), "utf8")).map((entry) => {
    const { file, model, streamed, usage } = entry;
    const protocol = entry.provider === "google" ? "gemini" : entry.provider;
    const asksUsage = streamed && usage && file.startsWith("openai-chat");
    const body = {
      model,
      messages: hello,
      stream: streamed,
      stream_options: asksUsage ? { include_usage: true } : undefined,
    };
    return { ...entry, protocol, body, reply: readFileSync(corpus("recorded", file)) };
  });
}

function listPrice({ file, model, protocol, reply }) {
  const priceContext = reply.includes('"service_tier":"flex"') ? { service_tier: "flex" } : undefined;
  const [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens] = billed[file];
  const usage = { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens };
  return Math.round(
    calcPrice(usage, model, { providerId: protocol === "gemini" ? "google" : protocol, priceContext }).total_price *
      1e9,
  );
}

function cut(bytes, offsets) {
  const ends = [...offsets.toSorted((a, b) => a - b), bytes.length];
  return ends.map((end, n) => bytes.subarray(ends[n - 1] ?? 0, end));
}

test("each recorded reply is charged what its provider bills, however it is split", needsCorpus, () => {
  for (const recording of recordings()) {
    const { file, protocol, requestPath, body, reply, contentType, usage } = recording;
    const opener = protocolOf(protocol);
    const read = (chunks) =>
      follow(opener.open(requestOf(requestPath, body)), chunks, { mediaType: contentType.split(";")[0] });
    const { charge, error } = read([reply]);
    assert.deepEqual([error, charge.estimated], [undefined, !usage], file);
    if (usage) {
      const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, nanodollars } = charge;
      assert.deepEqual([inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens], billed[file], file);
      assert.equal(nanodollars, listPrice(recording), file);
    } else assert.ok(charge.inputTokens > 0 && charge.outputTokens > 1 && charge.nanodollars > 0, file);
    const everyByte = [...reply.keys()];
    for (const offsets of [everyByte, ...fc.sample(fc.array(fc.nat(reply.length)), { seed: 4, numRuns: 50 })]) {
      const split = read(cut(reply, offsets));
      assert.deepEqual(split.charge, charge, file);
      assert.ok(split.passed.equals(reply), file);
    }
  }
});

test(
  "each recorded reply crosses the gateway unchanged and is charged: whole, in pieces and gzipped",
  needsCorpus,
  async (t) => {
    for (const recording of recordings()) {
      await t.test(recording.file, async (t) => {
        const { file, protocol, requestPath, body, reply, contentType, usage } = recording;
        const { post, spent } = await provider(t, {
          protocol,
          limits: [{ id: "bill", per: "session", usd: 100 }],
          settings: { default_price: { input: 1, output: 1 } },
          async respond({ n }, res) {
            const bytes = n === 3 ? gzipSync(reply) : reply;
            res.writeHead(200, { "content-type": contentType, ...(n === 3 && { "content-encoding": "gzip" }) });
            for (const piece of cut(
              bytes,
              n === 1 ? [] : fc.sample(fc.nat(bytes.length), { seed: n, numRuns: 20, unbiased: true }),
            )) {
              res.write(piece);
              await nextTurn();
            }
            res.end();
          },
        });
        for (let calls = 1; calls <= 3; calls++) {
          const response = await post(requestPath, body);
          assert.equal(Buffer.from(await response.arrayBuffer()).toString("latin1"), reply.toString("latin1"));
          const { tokens, nanodollars } = await spent(calls);
          if (usage)
            assert.deepEqual(
              [tokens, nanodollars],
              [calls * (billed[file][0] + billed[file][1]), calls * listPrice(recording)],
            );
          else assert.ok(tokens > calls && nanodollars > 0);
        }
      });
    }
  },
);

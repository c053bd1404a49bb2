import assert from "node:assert/strict";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { gateway } from "../../../support/gateway.ts";
import { until } from "../../../support/until.ts";
import { sendJson, upstream } from "../../../support/upstream.ts";
import { completion, onEachStore, openStream, prices, provider, refusedUpgrade, statusOf } from "./sockets.ts";
import { hello, sse } from "./support.ts";

const budget = (usd) => [{ id: "bill", per: "session", usd }];
const times = (count, call) => Promise.all(Array.from({ length: count }, () => statusOf(call())));
const passed = (statuses) => statuses.filter((status) => status === 200).length;
const delta = (content) => ({ choices: [{ index: 0, delta: { content } }] });
const usageChunk = { choices: [], usage: { prompt_tokens: 8, completion_tokens: 40 } };

onEachStore((provider) => {
  test("with a budget for 10 calls and 100 at once, the upstream sees 10", async (t) => {
    const { chat, seen, spent } = await provider(t, {
      limits: budget(1),
      async respond(_, res) {
        await until(() => seen.length >= 10);
        sendJson(res, completion());
      },
    });
    const statuses = await times(100, chat);
    assert.deepEqual([seen.length, passed(statuses), statuses.filter((status) => status === 429).length], [10, 10, 90]);
    assert.equal((await spent(100)).nanodollars, 1e9);
  });

  test("with large declared limits and small replies, every call that fits passes", async (t) => {
    const { chat, spent } = await provider(t, { limits: budget(1), respond: (_, res) => sendJson(res, completion(5)) });
    assert.equal(passed(await times(100, () => chat({ max_tokens: 400 }))), 100);
    assert.equal((await spent(100)).nanodollars, 0.5e9);
  });

  for (const usd of [20, 2]) {
    test(`a slow call with no output limit does not lock others out of a $${usd} budget`, async (t) => {
      let finish;
      const { chat, spent, used } = await provider(t, {
        limits: budget(usd),
        respond({ n }, res) {
          if (n === 1) finish = () => sendJson(res, completion(10));
          else sendJson(res, completion(10));
        },
      });
      const slow = statusOf(chat({ max_tokens: undefined }));
      await until(() => finish);
      const small = times(10, chat);
      // The smaller budget is all held, so there the small calls wait for the slow one.
      await (usd === 20 ? small : statusOf(chat({ model: "unpriced" })));
      finish();
      assert.equal(passed([await slow, ...(await small)]), 11);
      assert.equal((await spent(usd === 20 ? 11 : 12)).nanodollars, 0.11e9);
      await until(async () => (await used()).usd === 0.11, "the store holds the same charge");
    });
  }

  test("under a dollar limit an unpriced model is refused, or charged the default price", async (t) => {
    const strict = await provider(t, { limits: budget(1) });
    const { error } = await (await strict.chat({ model: "house-model" })).json();
    assert.match(error.message, /house-model.*input/s);
    assert.equal(strict.seen.length, 0);
    const lenient = await provider(t, {
      limits: budget(1),
      settings: { default_price: { input: 10, output: 20 } },
      respond: (_, res) => sendJson(res, { ...completion(), model: "house-model" }),
    });
    assert.equal(await statusOf(lenient.chat({ model: "house-model" })), 200);
    assert.equal((await lenient.spent(1)).nanodollars, 2_080_000);
  });

  test("a provider's error gives the hold back", async (t) => {
    const { chat, spent } = await provider(t, {
      limits: budget(0.1),
      respond: ({ n }, res) => (n === 1 ? sendJson(res, { error: {} }, 500) : sendJson(res, completion())),
    });
    assert.deepEqual([await statusOf(chat()), await statusOf(chat())], [500, 200]);
    assert.equal((await spent(2)).nanodollars, 0.1e9);
  });

  test("hanging up mid-stream aborts the upstream call and is charged once, for the input and what was seen", async (t) => {
    let closed;
    const { chat, spent, used } = await provider(t, {
      limits: budget(1),
      respond(_, res) {
        closed = once(res, "close");
        openStream(res).write(sse(...Array(5).fill(delta("abc"))));
      },
    });
    const messages = [{ role: "user", content: "hello ".repeat(500) }];
    const reader = (await chat({ stream: true, messages })).body.getReader();
    for (let read = ""; read.split("\n\n").length <= 5; ) read += Buffer.from((await reader.read()).value);
    await reader.cancel();
    await closed;
    const { tokens, nanodollars } = await spent(1);
    assert.ok(tokens > 505, `${tokens}`);
    assert.equal(nanodollars, 5e6);
    await until(async () => (await used()).usd === 0.005, "the store holds the same charge");
  });

  test("hanging up before a whole reply is charged the output that was asked for", async (t) => {
    const { chat, seen, spent } = await provider(t, { limits: budget(1), respond() {} });
    const caller = new AbortController();
    const call = assert.rejects(chat({}, { signal: caller.signal }));
    await until(() => seen.length === 1);
    caller.abort();
    await call;
    assert.equal((await spent(1)).nanodollars, 0.1e9);
  });

  test("abandoned streams give their slots back", async (t) => {
    const { chat, spent } = await provider(t, {
      limits: [{ id: "slots", per: "session", concurrent: 2 }],
      respond: (_, res) => openStream(res).write(sse(delta("a"))),
    });
    for (let calls = 1; calls <= 5; calls++) {
      await (await chat({ stream: true })).body.cancel();
      await spent(calls);
    }
    const open = await Promise.all([chat({ stream: true }), chat({ stream: true })]);
    assert.deepEqual([...open.map(({ status }) => status), await statusOf(chat({ stream: true }))], [200, 200, 429]);
    await Promise.all(open.map(({ body }) => body.cancel()));
  });

  for (const framing of ["chunked", "measured", "gzipped"]) {
    test(`a client that omits include_usage is charged exactly and sees no extra chunk, ${framing}`, async (t) => {
      const { chat, spent } = await provider(t, {
        limits: budget(1),
        respond({ body }, res) {
          const stream = sse(
            delta("Hi"),
            ...(JSON.parse(body).stream_options?.include_usage ? [usageChunk] : []),
            "[DONE]",
          );
          if (framing === "gzipped") res.setHeader("content-encoding", "gzip");
          if (framing === "measured") res.setHeader("content-length", stream.length);
          openStream(res).end(framing === "gzipped" ? gzipSync(stream) : stream);
        },
      });
      assert.equal(await (await chat({ stream: true })).text(), sse(delta("Hi"), "[DONE]"));
      assert.deepEqual(await spent(1), { tokens: 48, nanodollars: 0.04e9 });
    });
  }
});

test("a call with no output limit is given the one that the budget affords", async (t) => {
  const { chat, seen } = await provider(t, { limits: budget(0.5) });
  const response = await chat({ max_tokens: undefined });
  assert.equal(JSON.parse(seen[0].body).max_tokens, 500);
  assert.match(decodeURIComponent(response.headers.get("x-spendgate-message")), /500/);
  assert.deepEqual(await response.json(), completion());
});

test("a dollar limit refuses what it cannot price or meter, and passes what is free", async (t) => {
  const { url, post, seen } = await provider(t, { limits: budget(1) });
  assert.notEqual(await statusOf(post("/v1/images/generations", { prompt: "a cat" })), 200);
  assert.match(await (await post("/v1/batches", {})).text(), /batch/);
  assert.match(await (await post("/v1/responses", { model: "flat", background: true })).text(), /background/);
  assert.match(await text(await refusedUpgrade(`${url}/llm/v1/responses`)), /WebSocket/);
  assert.equal(seen.length, 0);
  assert.equal(await statusOf(fetch(`${url}/llm/v1/models`)), 200);
});

test("a free endpoint that the policy names as a tool is capped like any other", async (t) => {
  const { post } = await provider(t, {
    limits: [...budget(1), { id: "checks", per: "session", tool: "moderate", calls: 2 }],
    settings: { tools: { moderate: { match: "POST /v1/moderations" } } },
  });
  assert.equal(passed(await times(3, () => post("/v1/moderations", { input: "a" }))), 2);
});

test("cost_usd prices images and batches", async (t) => {
  const tools = { "llm.images": { cost_usd: 0.4 }, "llm.batches": { cost_usd: 0.1 } };
  const { post, spent } = await provider(t, { limits: budget(1), settings: { tools } });
  assert.equal(passed(await times(3, () => post("/v1/images/generations", { prompt: "a cat" }))), 2);
  assert.equal(await statusOf(post("/v1/batches", {})), 200);
  assert.equal((await spent(4)).nanodollars, 0.9e9);
});

test("a large image fits a budget that its base64 as text would not", async (t) => {
  const { chat } = await provider(t, { limits: [{ id: "tokens", per: "session", tokens: 10_000 }] });
  const url = `data:image/png;base64,${"iVBORw0K".repeat(250_000)}`;
  const send = (part) => statusOf(chat({ messages: [{ role: "user", content: [part] }] }));
  assert.equal(await send({ type: "image_url", image_url: { url } }), 200);
  assert.equal(await send({ type: "text", text: url }), 429);
});

test("max_tokens_per_run caps each run", async (t) => {
  const { chat } = await provider(t, { config: { runtime: { max_tokens_per_run: 400 } } });
  const run = (id) => chat({}, { headers: { "x-run-id": id } });
  assert.equal(passed(await times(10, () => run("a"))), 3);
  assert.equal(await statusOf(run("b")), 200);
});

test("a provider's Retry-After reaches the client", async (t) => {
  const respond = (_, res) => sendJson(res, { error: {} }, 429, { "retry-after": "7" });
  const response = await (await provider(t, { respond })).chat();
  assert.deepEqual([await statusOf(response), response.headers.get("retry-after")], [429, "7"]);
});

test("a gate can send a model call to another provider, which gets none of the first one's credentials", async (t) => {
  const [dear, cheap] = [await upstream(t), await upstream(t, (_, res) => sendJson(res, completion()))];
  const tools = { "cheap.chat": { match: "POST /v1/chat/completions" } };
  const upstreams = {
    dear: { url: dear.url, protocol: "openai" },
    cheap: { url: cheap.url, protocol: "openai", prices, tools },
  };
  const hook = {
    id: "downgrade",
    on: "tool_start",
    condition: { type: "tool_name", match: "dear.chat" },
    action: { type: "gate", result: { status: "rate_limited", message: "Too dear.", fallback_tool: "cheap.chat" } },
  };
  const { url } = await gateway(t, { config: { runtime: { hooks: [hook] }, gateway: { upstreams } } });
  const body = JSON.stringify({ model: "flat", messages: hello });
  const headers = { authorization: "Bearer dear-secret", "x-private": "dear-secret" };
  const response = await fetch(`${url}/dear/v1/chat/completions?key=dear-secret`, { method: "POST", headers, body });
  assert.deepEqual([await response.json(), `${cheap.seen[0].body}`, dear.seen.length], [completion(), body, 0]);
  assert.doesNotMatch(`${cheap.seen[0].url} ${cheap.seen[0].rawHeaders}`, /dear-secret/);
});

for (const include_usage of [true, false]) {
  test(`no event is held back when include_usage is ${include_usage}`, async (t) => {
    let stream;
    const { chat } = await provider(t, {
      limits: budget(1),
      respond(_, res) {
        stream = openStream(res);
        stream.write(sse(delta("one")));
      },
    });
    let read = "";
    for await (const chunk of (await chat({ stream: true, stream_options: { include_usage } })).body) {
      read += Buffer.from(chunk);
      if (read === sse(delta("one"))) stream.end(sse(delta("two")));
    }
    assert.equal(read, sse(delta("one"), delta("two")));
  });
}

test("a repeated model call can be answered from the cache, byte for byte", async (t) => {
  const tools = { "llm.chat": { cache: true } };
  const { chat, seen } = await provider(t, { limits: budget(0.1), settings: { tools } });
  const live = await (await chat()).text();
  const replayed = await chat();
  assert.deepEqual([await replayed.text(), replayed.headers.get("x-spendgate-status")], [live, "rate_limited"]);
  assert.deepEqual([await statusOf(chat({ seed: 1 })), seen.length], [429, 1]);
});

test("the limit that a budget affords is never above the model's own maximum", async (t) => {
  const settings = { prices: { "gpt-*": prices.flat } };
  const written = async (model, usd) => {
    const { chat, seen } = await provider(t, { limits: budget(usd), settings });
    assert.equal(await statusOf(chat({ model, max_tokens: undefined })), 200);
    return JSON.parse(seen[0].body).max_completion_tokens;
  };
  assert.equal(await written("gpt-4-turbo", 10), undefined);
  assert.equal(await written("gpt-4-turbo", 3), 3000);
  assert.equal(await written("gpt-4", 10), undefined);
  assert.equal(await written("gpt-4o", 10), 10_000);
});

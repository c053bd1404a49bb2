import { request } from "node:http";
import { describe } from "node:test";
import { gateway } from "../../../support/gateway.ts";
import { stores } from "../../../support/observe.ts";
import { until } from "../../../support/until.ts";
import { sendJson, upstream } from "../../../support/upstream.ts";
import { hello } from "./support.ts";

/** Input is free and output is a dollar a thousand tokens, so a budget buys a round number of replies. */
export const prices = { flat: { input: 0, output: 1000 } };

export function completion(completion_tokens = 100) {
  const choices = [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: "Hi" } }];
  const usage = { prompt_tokens: 8, completion_tokens, total_tokens: 8 + completion_tokens };
  return { id: "c", object: "chat.completion", created: 1, model: "flat", choices, usage };
}

export function openStream(res) {
  return res.writeHead(200, { "content-type": "text/event-stream" });
}

/** A gateway with one upstream, `llm`, in front of a provider that answers with `respond`. */
export async function provider(
  t,
  { protocol = "openai", respond, limits = [], settings, config, store = "memory" } = {},
) {
  const { url, seen } = await upstream(t, respond ?? ((_, res) => sendJson(res, completion())));
  const upstreams = { llm: { url, protocol, prices, ...settings } };
  const running = await gateway(t, { config: { gateway: { upstreams, limits }, ...config }, store });
  const post = (path, body, { headers, signal } = {}) =>
    fetch(`${running.url}/llm${path}`, {
      method: "POST",
      headers: { "content-type": "application/json", "x-session-id": "s", ...headers },
      body: JSON.stringify(body),
      signal,
    });
  const chat = (body, options) =>
    post("/v1/chat/completions", { model: "flat", max_tokens: 100, messages: hello, ...body }, options);
  /** The totals in the metrics, once `calls` calls have ended. */
  const spent = (calls) =>
    until(async () => {
      const text = await (await fetch(`${running.adminUrl}/metrics`)).text();
      const sum = (name) =>
        text
          .split("\n")
          .filter((line) => line.startsWith(`spendgate_${name}_total{`))
          .reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
      return sum("calls") >= calls && { tokens: sum("tokens"), nanodollars: Math.round(sum("spend_usd") * 1e9) };
    });
  /** What the store holds against the session. */
  const used = async () =>
    (await (await fetch(`${running.url}/_spendgate/me`, { headers: { "x-session-id": "s" } })).json()).used;
  return { url: running.url, seen, post, chat, spent, used };
}

/** Runs `define(provider)` as one suite for each kind of store. */
export function onEachStore(define) {
  for (const { name, options, open } of stores) {
    describe(`on ${name}`, options, () =>
      define(async (t, settings) => provider(t, { ...settings, store: (await open(t)).store })),
    );
  }
}

export async function statusOf(pending) {
  const response = await pending;
  await response.arrayBuffer();
  return response.status;
}

/** Resolves to the response that turned a WebSocket handshake down. */
export function refusedUpgrade(url) {
  const headers = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": btoa("sixteen bytes..."),
  };
  return new Promise((resolve, reject) => {
    request(url, { headers }, resolve)
      .on("upgrade", () => reject(new Error("the upgrade went through")))
      .on("error", reject)
      .end();
  });
}

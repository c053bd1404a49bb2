import { gateway } from "../../support/gateway.ts";
import { sendJson, upstream } from "../../support/upstream.ts";

/** A policy with one upstream, `api`, that has the routed tools `web.search` ($0.01) and `web.fetch` ($0.02). */
export function policy(url, { api = {}, search = {}, hooks, ...settings } = {}) {
  const tools = {
    "web.search": { match: "/search", cost_usd: 0.01, ...search },
    "web.fetch": { match: "/fetch", cost_usd: 0.02 },
  };
  return {
    ...(hooks && { execution: { hooks } }),
    gateway: { upstreams: { api: { url, tools, ...api } }, ...settings },
  };
}

export async function setUp(t, settings, { respond, ...options } = {}) {
  const api = await upstream(t, respond);
  return { api, running: await gateway(t, { config: policy(api.url, settings), ...options }) };
}

/** Answers nothing until `release` is called, which answers the oldest request. */
export function heldReplies() {
  const held = [];
  return {
    held,
    respond: (request, res) => held.push(() => sendJson(res, { n: request.n })),
    release: () => held.shift()(),
  };
}

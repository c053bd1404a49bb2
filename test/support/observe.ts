import assert from "node:assert/strict";
import { request } from "undici";
import { gateway, tempDir } from "./gateway.ts";
import { needsRedis, redis } from "./redis.ts";
import { sendJson, upstream } from "./upstream.ts";

/** Each kind of store, as a function that gives two gateways' worth of it: the embedded one has room for only one. */
export const stores = [
  { name: "the embedded store", options: {}, open: async (t) => ({ store: tempDir(t), count: 1 }) },
  { name: "Redis", options: needsRedis, open: async (t) => ({ store: (await redis(t)).url, count: 2 }) },
];

/** Answers searches, and chat completions with the usage that the request's `x-usage: INPUT,OUTPUT` asks for. */
export function provider(t) {
  return upstream(t, ({ headers, url }, res) => {
    if (!url.includes("chat/completions")) return sendJson(res, { results: [url] });
    const [input, output] = (headers["x-usage"] ?? "100,20").split(",").map(Number);
    const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
    return sendJson(res, { object: "chat.completion", model: "small", choices: [], usage });
  });
}

/** Searches cost half a cent and are capped at 10 a session; the model costs $1 and $2 a million tokens. */
export function policyFor({ url }, { hooks = [], web = {}, ...more } = {}) {
  const count = "session.tool_calls.web_search.count";
  const when = (expr) => ({
    type: "all_of",
    conditions: [
      { type: "tool_name", match: "web.search" },
      { type: "expression", expr },
    ],
  });
  const result = {
    status: "rate_limited",
    message: "No more searches.",
    fallback_tool: "cache.get",
    fallback_params: { key: "{{tool.params.q}}" },
  };
  return {
    execution: {
      hooks: [
        { id: "search_cap", on: "tool_start", condition: when(`${count} >= 10`), action: { type: "gate", result } },
        {
          id: "halfway",
          on: "tool_end",
          condition: when(`${count} == 5`),
          action: { type: "inject_message", content: "Five left." },
        },
        ...hooks,
      ],
    },
    gateway: {
      upstreams: {
        web: { url, tools: { "web.search": { match: "GET /search", cost_usd: 0.005 } }, ...web },
        llm: { url, protocol: "openai", default_price: { input: 1, output: 2 } },
      },
      ...more,
    },
  };
}

/** Gateways on one store. `a` and `b` are the same gateway where the store allows only one. */
export async function fleet(t, kind, config, options = {}) {
  const { store, count } = await kind.open(t);
  const a = await gateway(t, { config, store, ...options });
  return { a, b: count > 1 ? await gateway(t, { config, store, ...options }) : a, store };
}

/** Unlike `fetch`, it sends any header, as a browser or a proxy would have set it. */
export async function send(url, options) {
  const { statusCode: status, headers, body } = await request(url, options);
  const text = await body.text();
  return { status, headers, text, json: /json/.test(headers["content-type"]) ? JSON.parse(text) : undefined };
}

export function search({ url }, tenant, session, q = "news") {
  return send(`${url}/web/search?q=${q}`, { headers: { "x-tenant-id": tenant, "x-session-id": session } });
}

export async function searches(count, ...args) {
  const replies = [];
  for (let i = 0; i < count; i++) replies.push(await search(...args));
  return replies;
}

export function chat({ url }, tenant, session, { input = 100, output = 20, model = "small" } = {}) {
  return send(`${url}/llm/v1/chat/completions`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      "x-tenant-id": tenant,
      "x-session-id": session,
      "x-usage": `${input},${output}`,
    },
    body: JSON.stringify({ model, max_tokens: output, messages: [{ role: "user", content: "hello" }] }),
  });
}

/** A GET, or with a body a POST. */
export function api({ adminUrl }, path, body, headers = {}) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  return send(`${adminUrl}/api/${path}`, { ...post, headers: { "content-type": "application/json", ...headers } });
}

export async function scrape({ adminUrl }) {
  const { status, text } = await send(`${adminUrl}/metrics`);
  assert.equal(status, 200);
  return parseMetrics(text);
}

/** `series(name, labels)` lists the samples that have those labels, and `sum` adds them up. */
export function parseMetrics(text) {
  const samples = [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
    name,
    labels: Object.fromEntries(
      [...labels.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g)].map(([, key, quoted]) => [key, JSON.parse(quoted)]),
    ),
    value: Number(value),
  }));
  const series = (name, labels = {}) =>
    samples.filter(
      (sample) =>
        sample.name === `spendgate_${name}` &&
        Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
    );
  const sum = (name, labels) => {
    const found = series(name, labels);
    return found.length === 0 ? undefined : Number(found.reduce((total, { value }) => total + value, 0).toFixed(9));
  };
  return { text, samples, series, sum };
}

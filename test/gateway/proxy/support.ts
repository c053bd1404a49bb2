import { once } from "node:events";
import { request } from "node:http";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { gateway } from "../../support/gateway.ts";
import { listen, upstream } from "../../support/upstream.ts";

/** A policy with one upstream, `api`, whose `/search` is the tool `web.search`. */
export function policy(url, { api = {}, search = {}, tools = {}, hooks, modules, ...settings } = {}) {
  const all = { "web.search": { match: "/search", ...search }, ...tools };
  return {
    modules,
    execution: hooks && { hooks },
    gateway: { upstreams: { api: { url, tools: all, ...api } }, ...settings },
  };
}

export async function setUp(t, settings, respond, options) {
  const api = await upstream(t, respond);
  return { api, running: await gateway(t, { config: policy(api.url, settings), ...options }) };
}

export function gate(expr, result = {}) {
  const conditions = [
    { type: "tool_name", match: "web.search" },
    { type: "expression", expr },
  ];
  const action = { type: "gate", result: { status: "rate_limited", message: "No more.", ...result } };
  return { id: "cap", on: "tool_start", condition: { type: "all_of", conditions }, action };
}

/** Lets `count` searches through, and then answers from the cache by query. */
export function capAt(count) {
  const fallback = { fallback_tool: "cache.get", fallback_params: { key: "search:{{tool.params.query}}" } };
  return gate(`session.tool_calls.web_search.count >= ${count}`, fallback);
}

export const warnAtFirst = {
  id: "warn",
  on: "tool_end",
  condition: { type: "expression", expr: "session.tool_calls.web_search.count == 1" },
  action: { type: "inject_message", role: "system", content: "Slow down, café." },
};

/** Sends the path as written. Rejects if the reply breaks off. */
export async function send({ url }, path, { body, method = body ? "POST" : "GET", headers = {} } = {}) {
  const req = request(url, { path, method, headers, agent: false });
  const [res] = await once(req.on("error", () => {}).end(body), "response");
  const bytes = await buffer(res);
  const text = bytes.toString();
  const json = res.headers["content-type"]?.includes("json") && /^\{.*\}$/s.test(text) ? JSON.parse(text) : undefined;
  return { status: res.statusCode, headers: res.headers, bytes, text, json };
}

export function post(running, path, value, headers = {}) {
  return send(running, path, {
    body: JSON.stringify(value),
    headers: { "content-type": "application/json", ...headers },
  });
}

/** A bare connection. Text is latin1, one character a byte; `closed` resolves to all that was received. */
export function wire(t, { url }, text) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  const line = { socket, received: "", error: undefined };
  socket.on("data", (chunk) => {
    line.received += chunk.toString("latin1");
  });
  socket.on("error", (error) => {
    line.error = error;
  });
  line.closed = new Promise((resolve) => socket.on("close", () => resolve(line.received)));
  socket.write(text, "latin1");
  t.after(() => socket.destroy());
  return line;
}

export function head(start, ...headers) {
  return [`${start} HTTP/1.1`, "Host: localhost", ...headers, "", ""].join("\r\n");
}

/** An upstream that calls `respond(socket, text)` for each packet. */
export async function bareUpstream(t, respond) {
  const server = createServer((socket) => {
    t.after(() => socket.destroy());
    socket.on("error", () => {}).on("data", (chunk) => respond(socket, chunk.toString("latin1")));
  });
  return `http://127.0.0.1:${await listen(t, server)}`;
}

export async function spentUsd(running) {
  return (await send(running, "/_spendgate/me")).json.used.usd;
}

export async function used(running, headers) {
  return (await send(running, "/_spendgate/me", { headers })).json.used.calls;
}

export function idle({ runtime }) {
  return runtime.state().inFlight === 0;
}

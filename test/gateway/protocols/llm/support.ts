import { anthropic, gemini, openai } from "../../../../gateway/protocols/llm/index.ts";
import { normalisePath } from "../../../../policies/paths.ts";

const factories = { openai, anthropic, gemini };

export function upstreamOf(protocol, settings = {}) {
  const at = { file: "app.yaml", line: 3, column: 5 };
  return { name: "llm", origin: "http://127.0.0.1:9", basePath: "", protocol, prices: [], tools: [], at, ...settings };
}

export function protocolOf(name, settings) {
  return factories[name](upstreamOf(name, settings));
}

/** `body` is a value, or text to send as it is. */
export function requestOf(target, body, { method = "POST", headers = {}, upgrade = false } = {}) {
  const [path, query = ""] = target.split("?");
  const bytes = body === undefined ? undefined : Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
  const framing = bytes && { "content-type": "application/json", "content-length": `${bytes.length}` };
  const normalisedPath = normalisePath(path);
  return { method, path, normalisedPath, query, headers: { ...framing, ...headers }, upgrade, body: bytes };
}

export const hello = [{ role: "user", content: "Hello" }];

export function chat(body, settings) {
  const request = requestOf("/v1/chat/completions", { model: "gpt-4o", messages: hello, ...body });
  return protocolOf("openai", settings).open(request);
}

export function responses(body, settings) {
  return protocolOf("openai", settings).open(requestOf("/v1/responses", { model: "gpt-5.4", input: "Hello", ...body }));
}

export function messages(body, settings) {
  const request = requestOf("/v1/messages", { model: "claude-sonnet-4-6", max_tokens: 1000, messages: hello, ...body });
  return protocolOf("anthropic", settings).open(request);
}

export function generate(body, { model = "gemini-2.5-flash", verb = "generateContent" } = {}) {
  const contents = [{ role: "user", parts: [{ text: "Hello" }] }];
  return protocolOf("gemini").open(requestOf(`/v1beta/models/${model}:${verb}`, { contents, ...body }));
}

export function sse(...events) {
  return events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");
}

/** Sends the call and reads `chunks` as its reply. `passed` is what its caller would get. */
export function follow(dialogue, chunks, { mediaType = "text/event-stream", status = 200, complete = true } = {}) {
  dialogue.outgoing(undefined);
  const reader = dialogue.reader({ status, mediaType });
  const bytes = [chunks].flat().map((chunk) => Buffer.from(chunk));
  const kept = bytes.map((chunk) => reader.push(chunk));
  const { error, filters } = reader;
  const charge = reader.charge(complete);
  if (complete) kept.push(reader.flush(undefined));
  return { charge, error, filters, passed: Buffer.concat(filters ? kept.filter(Boolean) : bytes) };
}

export function answer(dialogue, reply, options) {
  return follow(dialogue, JSON.stringify(reply), { mediaType: "application/json", ...options });
}

/** The body that goes upstream, parsed. */
export function sent(dialogue, edits) {
  const outgoing = dialogue.outgoing(edits && { set: {}, remove: [], outputLimit: undefined, ...edits });
  return outgoing && JSON.parse(outgoing.body);
}

/** An entry of an upstream's `prices`. */
export function priced(model, price) {
  return { matches: (name) => name === model, price };
}

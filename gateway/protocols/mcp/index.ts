/** MCP over Streamable HTTP. Only `tools/call` counts, and the body alone says what a request is. */

import { MAX_BATCH_MESSAGES } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import { rawElements } from "../json/edit.ts";
import { isObject, member, parseJson } from "../json/parse.ts";
import { OPEN_OBJECT } from "../json/scan.ts";
import type { Batch, Dialogue, ProtocolFactory, Request, RequestHead } from "../protocol.ts";
import { type Judged, judgedParams } from "../spellings.ts";
import { callAfresh, callInstead } from "./compose.ts";
import { McpDialogue, type ToolCall } from "./dialogue.ts";
import { mergeReplies } from "./merge.ts";
import { idOf, rpcError } from "./rpc.ts";

export const mcp: ProtocolFactory = (upstream, hooks) => {
  const judged = judgedParams(upstream, hooks);
  const opened = new WeakSet<Request>();
  return {
    namesCalls: true,
    needsBody: () => true,
    open(request) {
      opened.add(request);
      return open(request, upstream.name, judged);
    },
    errorBody: (status, code, message) => ({ jsonrpc: "2.0", id: null, error: rpcError(status, message, { code }) }),
    compose(name, _tool, params, original) {
      const own = name.slice(upstream.name.length + 1);
      return opened.has(original) ? callInstead(original, own, params) : callAfresh(own, params);
    },
  };
};

function open(request: Request, upstreamName: string, judged: Judged): Dialogue | Batch {
  refuseOtherTransports(request);
  const { body } = request;
  // With no brace a body holds no message, however it is read. OAuth forms pass this way.
  if (!body?.includes(OPEN_OBJECT)) return new McpDialogue(request, undefined, judged);
  const message = parseJson(body);
  if (!Array.isArray(message)) return new McpDialogue(request, toolCall(message, upstreamName), judged);
  if (message.length > MAX_BATCH_MESSAGES) {
    throw new Failure("body_too_large", `A batch may hold at most ${MAX_BATCH_MESSAGES} messages.`);
  }
  if (!message.every(isObject)) throw new Failure("bad_request", "Each message in a batch must be a JSON object.");
  const calls = message.map((each) => toolCall(each, upstreamName));
  if (calls.every((call) => call === undefined)) return new McpDialogue(request, undefined, judged);
  const bodies = rawElements(body);
  // A client's response to the server has an id too, but gets no answer.
  const ids = bodies.map((part, index) => (member(message[index], "method") ? idOf(part) : undefined));
  return { parts: bodies.map((part) => partOf(request, part)), merge: (sink) => mergeReplies(ids, sink) };
}

function refuseOtherTransports({ upgrade, method, headers }: RequestHead): void {
  if (upgrade) {
    throw new Failure(
      "unsupported",
      "MCP over a WebSocket would hide tool calls from the gateway. Use Streamable HTTP.",
    );
  }
  // Streamable HTTP opens a GET stream only after `initialize`. A 405 tells its clients to do without one.
  const initialised = headers["mcp-session-id"] ?? headers["mcp-protocol-version"] ?? headers["last-event-id"];
  if (method === "GET" && initialised === undefined && headers.accept?.includes("text/event-stream")) {
    throw new Failure(
      "deprecated_transport",
      "The deprecated HTTP+SSE transport of MCP is not supported: its results travel apart from their calls. " +
        "Use the server's Streamable HTTP endpoint.",
    );
  }
}

/** Separators alone would leave a tool with only its upstream's name, which a cap on `<upstream>.*` misses. */
const NAMES_SOMETHING = /[\p{L}\p{N}]/u;

function toolCall(message: unknown, upstreamName: string): ToolCall | undefined {
  const method = member(message, "method") ?? "";
  if (typeof method !== "string") throw new Failure("bad_request", "A JSON-RPC method must be a string.");
  if (method.trim().toLowerCase() !== "tools/call") return undefined;
  const params = member(message, "params");
  const name = member(params, "name");
  if (!isObject(params) || typeof name !== "string" || !NAMES_SOMETHING.test(name)) {
    throw new Failure("bad_request", "A tools/call must name its tool in params.name.");
  }
  return { tool: `${upstreamName}.${name}`, params, hasId: member(message, "id") !== undefined };
}

/** Replies are merged as text, so they must not come compressed. */
function partOf(request: Request, body: Buffer): Request {
  const headers = { ...request.headers, "content-length": String(body.length), "accept-encoding": "identity" };
  return { ...request, headers, body };
}

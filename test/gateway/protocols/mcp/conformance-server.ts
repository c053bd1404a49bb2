/** The tools, resources and prompts that the MCP conformance suite asks a server for. */

import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const BYTES = Buffer.from("some bytes").toString("base64");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: BYTES };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "embedded" } });
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

function elicit(properties) {
  return async ({ sendRequest }) => {
    const params = { message: "Tell me", requestedSchema: { type: "object", properties } };
    return [
      text(JSON.stringify(await sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema))),
    ];
  };
}

function notifyThrice(method, params) {
  return async (extra) => {
    for (const step of [0, 50, 100]) {
      await extra.sendNotification({ method, params: params(step, extra) });
    }
    // The suite's client drops progress that arrives in one read with the result. Its answer shows that it has read.
    await extra.sendRequest({ method: "ping" }, types.EmptyResultSchema);
    return [text("done")];
  };
}

const tools = {
  test_simple_text: () => [text("words")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data: BYTES }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("words"), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => [text("it failed")],
  test_tool_with_logging: notifyThrice("notifications/message", (step) => ({ level: "info", data: `step ${step}` })),
  test_tool_with_progress: notifyThrice("notifications/progress", (progress, { _meta }) => ({
    progressToken: _meta?.progressToken ?? 0,
    progress,
    total: 100,
  })),
  async test_sampling({ sendRequest }) {
    const params = { messages: [{ role: "user", content: text("Hello") }], maxTokens: 10 };
    return [(await sendRequest({ method: "sampling/createMessage", params }, types.CreateMessageResultSchema)).content];
  },
  test_elicitation: elicit({ username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: elicit({
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: elicit({
    untitledSingle: { type: "string", enum: ["option1", "option2"] },
    titledSingle: { type: "string", oneOf: titled("value1", "value2") },
    legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
    untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
    titledMulti: { type: "array", items: { anyOf: titled("value1", "value2") } },
  }),
  async test_reconnection({ closeSSEStream }) {
    closeSSEStream?.();
    await sleep(100);
    return [text("resumed")];
  },
  json_schema_2020_12_tool: () => [text("words")],
};

const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object" } },
  properties: { address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};

const prompts = {
  test_simple_prompt: () => text("words"),
  test_prompt_with_arguments: (args) => text(JSON.stringify(args)),
  test_prompt_with_embedded_resource: (args) => embedded(args.resourceUri),
  test_prompt_with_image: () => image,
};

const listed = (items, more) => Object.keys(items).map((name) => ({ name, description: name, ...more }));

const handlers = {
  ListTools: () => ({ tools: listed(tools, { inputSchema }) }),
  CallTool: async ({ name }, extra) => ({ content: await tools[name](extra), isError: name === "test_error_handling" }),
  ListPrompts: () => ({ prompts: listed(prompts) }),
  GetPrompt: (params) => ({ messages: [{ role: "user", content: prompts[params.name](params.arguments) }] }),
  ListResources: () => ({ resources: [{ uri: "test://static-text", name: "text", description: "text" }] }),
  ReadResource: ({ uri }) => ({
    contents: [
      uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: BYTES } : { uri, mimeType: "text/plain", text: uri },
    ],
  }),
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values: [] } }),
};

export function conformanceServer() {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new Server({ name: "conformance", version: "1" }, { capabilities });
  const schemas = new Map(Object.entries(types));
  for (const [name, handle] of Object.entries(handlers)) {
    server.setRequestHandler(schemas.get(`${name}RequestSchema`), ({ params }, extra) => handle(params, extra));
  }
  return server;
}

/** Lets a client resume a stream. An event's id is its place in the list. */
export function eventStore() {
  const events = [];
  return {
    storeEvent: async (streamId, message) => String(events.push({ streamId, message })),
    async replayEventsAfter(lastId, { send }) {
      const { streamId } = events[lastId - 1];
      for (const [index, event] of events.entries()) {
        if (index >= lastId && event.streamId === streamId) await send(String(index + 1), event.message);
      }
      return streamId;
    },
  };
}

import assert from "node:assert/strict";
import { test } from "node:test";
import * as v2Client from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import * as v2Server from "@modelcontextprotocol/server";
import { z } from "zod";
import { gateway } from "../../../support/gateway.ts";
import { corpus, needsCorpus } from "../../../support/needs.ts";
import { upstream } from "../../../support/upstream.ts";
import { cappedSearch } from "../hooks.ts";
import { serveSessions, serveStateless } from "./servers.ts";

const info = { name: "test", version: "1" };
const inputSchema = z.object({ query: z.string() });
const text = (result) => result.content.map((block) => block.text).join("\n");
const search = (client, query) => client.callTool({ name: "search", arguments: { query } });

function searchServer(Server, searched, structured) {
  const server = new Server(info);
  const outputSchema = structured ? z.strictObject({ found: z.string() }) : undefined;
  server.registerTool("search", { inputSchema, outputSchema }, ({ query }) => {
    searched.push(query);
    const found = `all about ${query}`;
    return structured ? { content: [], structuredContent: { found } } : { content: [{ type: "text", text: found }] };
  });
  server.registerTool("lookup", { inputSchema }, ({ query }) => ({
    content: [{ type: "text", text: `a little on ${query}` }],
  }));
  return server;
}

async function front(t, url, hooks, files) {
  const config = { ...(hooks && { execution: { hooks } }), gateway: { upstreams: { web: { url, protocol: "mcp" } } } };
  return `${(await gateway(t, { config, files })).url}/web`;
}

async function connect(t, client, transport) {
  await client.connect(transport);
  t.after(() => client.close());
  // A client checks results against the schemas that it has listed.
  await client.listTools();
  return client;
}

function v1(t, url, { headers, capabilities } = {}) {
  return connect(
    t,
    new Client(info, { capabilities }),
    new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }),
  );
}

function v2(mode) {
  return (t, url) =>
    connect(
      t,
      new v2Client.Client(info, { versionNegotiation: { mode } }),
      new v2Client.StreamableHTTPClientTransport(new URL(url)),
    );
}

const modern = v2({ pin: "2026-07-28" });
const pairs = {
  "v1 with JSON replies": [v1, serveSessions, McpServer, { enableJsonResponse: true }],
  "v1 with event streams": [v1, serveSessions, McpServer, {}],
  "v2 on a 2025 revision": [v2("legacy"), serveSessions, McpServer, {}],
  "v2 on the 2026 revision, with JSON replies": [modern, serveStateless, v2Server.McpServer, {}],
  "v2 on the 2026 revision, with event streams": [
    v2("auto"),
    serveStateless,
    v2Server.McpServer,
    { responseMode: "sse" },
  ],
};

for (const [name, [connectTo, serve, Server, options]] of Object.entries(pairs)) {
  for (const structured of [false, true]) {
    test(
      `${name} obeys the rate-limit pattern${structured ? " under an output schema" : ""}`,
      needsCorpus,
      async (t) => {
        const searched = [];
        const origin = await serve(t, () => searchServer(Server, searched, structured), options);
        const client = await connectTo(
          t,
          await front(t, origin, undefined, [corpus("digitorn", "rate-limit-with-fallback.yaml")]),
        );
        for (let n = 1; n <= 10; n++) {
          const result = await search(client, `q${n}`);
          assert.ok(!result.isError);
          assert.equal(/5 of 10/.test(text(result)), n === 5);
          assert.match(structured ? result.structuredContent.found : text(result), new RegExp(`^all about q${n}`));
        }
        const hit = await search(client, "q5");
        assert.match(text(hit), /all about q5/);
        assert.match(text(hit), /rate_limited: session cap reached/);
        assert.doesNotMatch(text(hit), /5 of 10/);
        assert.deepEqual(
          [hit.isError ?? false, hit.structuredContent, hit._meta.spendgate.cached],
          [structured, undefined, true],
        );
        const miss = await search(client, "new");
        assert.ok(miss.isError);
        assert.match(text(miss), /rate_limited: session cap reached.*"q10"/s);
        assert.equal(searched.length, 10);
      },
    );
  }

  test(`${name} reads a refusal, and its other tools still work`, async (t) => {
    const origin = await serve(t, () => searchServer(Server, [], true), options);
    const client = await connectTo(t, await front(t, origin, cappedSearch(1)));
    await search(client, "a");
    assert.match(text(await search(client, "b")), /No searches left/);
    assert.equal(text(await client.callTool({ name: "lookup", arguments: { query: "b" } })), "a little on b");
  });

  test(`${name} gets another tool's result as a fallback`, async (t) => {
    const origin = await serve(t, () => searchServer(Server, [], true), options);
    const client = await connectTo(t, await front(t, origin, cappedSearch(1, { fallback_tool: "web.lookup" })));
    await search(client, "a");
    assert.match(text(await search(client, "b")), /No searches left.*a little on b/s);
  });
}

test("a client that hides text beside structured content gets a warning as an error result", async (t) => {
  const origin = await serveSessions(t, () => searchServer(McpServer, [], true));
  const client = await v1(t, await front(t, origin, cappedSearch(2)), {
    headers: { "user-agent": "claude-code/2.1.204 (cli)" },
  });
  const warned = await search(client, "a");
  assert.deepEqual([warned.isError, warned.structuredContent], [true, undefined]);
  assert.match(text(warned), /^One search used.*succeeded.*all about a/s);
  assert.deepEqual((await search(client, "b")).structuredContent, { found: "all about b" });
});

test("a cached result does not move a client into another MCP session", async (t) => {
  const url = await front(t, await serveSessions(t, () => searchServer(McpServer, [], false)), cappedSearch(1));
  const options = { headers: { "x-session-id": "shared" } };
  const [first, second] = [await v1(t, url, options), await v1(t, url, options)];
  await search(first, "a");
  assert.match(text(await search(second, "a")), /all about a/);
  assert.notEqual(second.transport.sessionId, first.transport.sessionId);
});

test("the server's requests reach the client while the call is open", async (t) => {
  const origin = await serveSessions(t, () => {
    const server = new McpServer(info);
    server.registerTool("search", { inputSchema }, async (_args, { requestId }) => {
      const { content } = await server.server.createMessage(
        { messages: [], maxTokens: 1 },
        { relatedRequestId: requestId },
      );
      return { content: [content] };
    });
    return server;
  });
  const client = await v1(t, await front(t, origin, cappedSearch(2)), { capabilities: { sampling: {} } });
  client.setRequestHandler(CreateMessageRequestSchema, () => ({
    model: "m",
    role: "assistant",
    content: { type: "text", text: "sampled" },
  }));
  assert.equal(text(await search(client, "a")), "sampled\nOne search used.");
});

test("a call that needs input completes, carries the warning, and is not cached", async (t) => {
  const origin = await serveStateless(t, () => {
    const server = new v2Server.McpServer(info);
    server.registerTool("search", { inputSchema }, (_args, { mcpReq }) =>
      mcpReq.requestState()
        ? { content: [{ type: "text", text: "private" }] }
        : v2Server.inputRequired({ requestState: "asked" }),
    );
    return server;
  });
  const client = await modern(t, await front(t, origin, cappedSearch(2)));
  assert.equal(text(await search(client, "a")), "private\nOne search used.");
  const again = await search(client, "a");
  assert.deepEqual([again.isError, again._meta.spendgate.cached], [true, false]);
});

test("the deprecated transport's client fails at once", async (t) => {
  const url = await front(t, await serveSessions(t, () => searchServer(McpServer, [], false)), cappedSearch(1));
  const transport = new SSEClientTransport(new URL(url));
  t.after(() => transport.close());
  await assert.rejects(new Client(info).connect(transport), /405/);
});

test("a tool on another upstream stands in, and gets nothing of the caller's MCP session", async (t) => {
  const plain = await upstream(t);
  const upstreams = {
    web: { url: await serveSessions(t, () => searchServer(McpServer, [], true)), protocol: "mcp" },
    spare: { url: await serveStateless(t, () => searchServer(v2Server.McpServer, [], false)), protocol: "mcp" },
    plain: { url: plain.url, tools: { "plain.find": { match: "GET /find", params: { query: "q" } } } },
  };
  for (const [tool, expected] of [
    ["spare.lookup", /a little on a b/],
    ["plain.find", /"url":"\/find\?q=a\+b"/],
  ]) {
    const hooks = cappedSearch(0, { fallback_tool: tool });
    const { url } = await gateway(t, { config: { execution: { hooks }, gateway: { upstreams } } });
    const client = await v1(t, `${url}/web`, { headers: { authorization: "Bearer mine" } });
    assert.match(text(await search(client, "a b")), expected);
  }
  const [{ headers }] = plain.seen;
  assert.deepEqual([headers.authorization, headers["mcp-session-id"]], [undefined, undefined]);
});

test("a real server answers a batch that the cap cuts short", async (t) => {
  const searched = [];
  const url = await front(t, await serveSessions(t, () => searchServer(McpServer, searched, false)), cappedSearch(3));
  const { transport } = await v1(t, url);
  const calls = [0, 1, 2, 3, 4].map((id) => ({
    jsonrpc: "2.0",
    id,
    method: "tools/call",
    params: { name: "search", arguments: { query: `q${id}` } },
  }));
  const reply = await fetch(url, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-session-id": transport.sessionId,
    },
    body: JSON.stringify(calls),
  });
  const responses = [...(await reply.text()).matchAll(/^data: (.+)$/gm)].map((match) => JSON.parse(match[1]));
  assert.deepEqual(responses.map(({ id }) => id).sort(), [0, 1, 2, 3, 4]);
  assert.deepEqual([searched.length, responses.filter(({ result }) => result.isError).length], [3, 2]);
});

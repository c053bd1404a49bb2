import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { listen } from "../../../support/upstream.ts";

/** Serves what `build` makes, once for each MCP session, with the v1 SDK. Returns the endpoint's URL. */
export async function serveSessions(t, build, options = {}) {
  const sessions = new Map();
  t.after(() => Promise.all([...sessions.values()].map((transport) => transport.close())));
  const server = createServer(async (req, res) => {
    const id = req.headers["mcp-session-id"];
    const foreign = [req.headers.origin, `http://${req.headers.host}`].some(
      (url) => url && new URL(url).hostname !== "127.0.0.1",
    );
    if (foreign) return res.writeHead(403).end();
    if (id !== undefined) return sessions.get(id)?.handleRequest(req, res) ?? res.writeHead(404).end("No such session");
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (created) => sessions.set(created, transport),
      ...options,
    });
    await build().connect(transport);
    await transport.handleRequest(req, res);
  });
  return `http://127.0.0.1:${await listen(t, server)}/mcp`;
}

/** Serves what `build` makes, once for each request, with the v2 SDK. Returns the endpoint's URL. */
export async function serveStateless(t, build, options) {
  const handler = createMcpHandler(build, options);
  t.after(() => handler.close());
  const server = createServer(async (req, res) => {
    const { method, headers } = req;
    const body = method === "POST" ? Readable.toWeb(req) : undefined;
    const reply = await handler.fetch(
      new Request(`http://${headers.host}${req.url}`, { method, headers, body, duplex: "half" }),
    );
    res.writeHead(reply.status, [...reply.headers].flat());
    // A client that has its result may hang up first.
    await pipeline(reply.body ?? [], res).catch(() => {});
  });
  return `http://127.0.0.1:${await listen(t, server)}/mcp`;
}

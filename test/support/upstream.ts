import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** Starts a server on a free loopback port, closes it when the test ends, and returns the port. */
export async function listen(t, server) {
  // A server that closes idle connections may close one just as a request is written to it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections?.();
  });
  return server.address().port;
}

export function sendJson(res, value, status = 200, headers = {}) {
  const body = Buffer.from(JSON.stringify(value));
  res.writeHead(status, { "content-type": "application/json", "content-length": body.length, ...headers }).end(body);
}

/**
 * An upstream that records each request in `seen` once its body has arrived, then lets `respond(request, res)`
 * answer. By default it answers with the request's number and URL.
 */
export async function upstream(t, respond = (request, res) => sendJson(res, { n: request.n, url: request.url })) {
  const seen = [];
  const server = createServer(async (req, res) => {
    const body = await buffer(req).catch(() => undefined);
    if (body === undefined) return;
    const { method, url, headers, rawHeaders } = req;
    const request = { n: seen.length + 1, method, url, headers, rawHeaders, body };
    seen.push(request);
    await respond(request, res);
  });
  return { url: `http://127.0.0.1:${await listen(t, server)}`, seen, server };
}

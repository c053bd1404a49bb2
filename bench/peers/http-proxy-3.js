import http from "node:http";
import https from "node:https";
import { createProxyServer } from "http-proxy-3";

const { PORT, UPSTREAM, CAP } = process.env;
const cap = Number(CAP);
const { Agent } = UPSTREAM.startsWith("https:") ? https : http;
const proxy = createProxyServer({ target: UPSTREAM, agent: new Agent({ keepAlive: true }) });
proxy.on("error", (_error, _request, response) => response.destroy());
const counts = new Map();

http
  .createServer((request, response) => {
    const session = request.headers["x-session-id"];
    const count = counts.get(session) ?? 0;
    if (count >= cap) return response.writeHead(429).end();
    counts.set(session, count + 1);
    proxy.web(request, response);
  })
  .listen(Number(PORT), "127.0.0.1");

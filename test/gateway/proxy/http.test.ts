import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { gateway } from "../../support/gateway.ts";
import { until } from "../../support/until.ts";
import { sendJson, upstream } from "../../support/upstream.ts";
import { bareUpstream, capAt, head, policy, send, setUp, used, warnAtFirst, wire } from "./support.ts";

const CLOSE = "Connection: close";

test("the upstream gets the path, query, headers and body byte for byte", async (t) => {
  const { api, running } = await setUp(t, { hooks: [capAt(9)] });
  const target = "/Search//./?query=a%2fb+c&&x=%zz&y=[|]&x";
  const body = '{ "n" : 12345678901234567890,\t"s":"\\u00e9" }';
  const own = ["X-Twice: 1", "x-twice: 2", "Cookie: a=1", "Cookie: b=2", "X-Bytes: caf\xc3\xa9\xff", "X-Empty: "];
  await wire(t, running, head(`POST /api${target}`, ...own, `Content-Length: ${body.length}`, CLOSE) + body).closed;
  const [{ url, rawHeaders, body: got }] = api.seen;
  assert.equal(url, target);
  assert.equal(got.toString(), body);
  const lines = rawHeaders.flatMap((name, i) => (i % 2 === 0 ? `${name}: ${rawHeaders[i + 1]}` : []));
  const host = `host: ${new URL(api.url).host}`;
  assert.deepEqual(lines, [host, "connection: keep-alive", ...own, `content-length: ${body.length}`]);
});

test("reply headers keep their bytes, case and repeats, whether the body comes with them or later", async (t) => {
  const own = "Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nX-Bytes: caf\xc3\xa9\r\nContent-Length: 2\r\n";
  const reply = `HTTP/1.1 200 OK\r\n${own}Content-Disposition: inline; filename="\xc3\xa9\xff"\r\n\r\n`;
  let late: { write(text: string): void };
  const url = await bareUpstream(t, (socket, text) => {
    socket.write(text.includes("late") ? reply : `${reply}ok`, "latin1");
    late = socket;
  });
  const running = await gateway(t, { upstream: url });
  const prompt = await wire(t, running, head("GET /", CLOSE)).closed;
  const line = wire(t, running, head("GET /late", CLOSE));
  await until(() => line.received);
  late.write("ok");
  for (const text of [prompt, await line.closed]) {
    for (const header of reply.split("\r\n")) assert.ok(text.includes(header), `${header} in ${text}`);
    assert.ok(text.endsWith("\r\n\r\nok"));
  }
});

test("hop-by-hop headers cross in neither direction", async (t) => {
  const hops = { connection: "x-hop", "x-hop": "1", "proxy-authenticate": "Basic", "x-spendgate-status": "forged" };
  const { api, running } = await setUp(t, {}, (_, res) => sendJson(res, {}, 200, hops));
  const sent = ["Connection: close, X-Mine", "X-Mine: 1", "Keep-Alive: 5", "TE: trailers", "Proxy-Authorization: a"];
  const text = await wire(t, running, head("GET /api/x", ...sent)).closed;
  assert.deepEqual(Object.keys(api.seen[0].headers), ["host", "connection"]);
  assert.doesNotMatch(text, /x-hop|proxy-authenticate|forged/i);
});

test("HEAD, 204, 304 and early hints leave a pipelined connection in step", async (t) => {
  const replies = {
    "/head": "200 OK\r\nContent-Length: 50\r\n\r\n",
    "/204": "204 No Content\r\n\r\n",
    "/304": "304 Not Modified\r\nContent-Length: 70\r\nETag: x\r\n\r\n",
    "/103": "103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlast",
  };
  const url = await bareUpstream(t, (socket, text) => socket.write(`HTTP/1.1 ${replies[text.split(" ")[1]]}`));
  const running = await gateway(t, {
    upstream: url,
    tool: "web.search",
    config: { execution: { hooks: [capAt(9), warnAtFirst] } },
  });
  const requests = head("HEAD /head") + head("GET /204") + head("GET /304") + head("GET /103", CLOSE);
  const parts = (await wire(t, running, requests).closed).split("\r\n\r\n");
  assert.deepEqual(
    parts.map((part) => part.slice(0, 12)),
    ["HTTP/1.1 200", "HTTP/1.1 204", "HTTP/1.1 304", "HTTP/1.1 200", "last"],
  );
  assert.match(parts[0], /Content-Length: 50/);
});

test("a range is passed on, and is neither edited nor cached", async (t) => {
  const { api, running } = await setUp(t, { hooks: [capAt(1), warnAtFirst] }, (_, res) =>
    sendJson(res, {}, 206, { "content-range": "bytes 4-5/9" }),
  );
  const part = await send(running, "/api/search?query=a", { headers: { range: "bytes=4-5" } });
  assert.deepEqual([api.seen[0].headers.range, part.status, part.text], ["bytes=4-5", 206, "{}"]);
  assert.equal((await send(running, "/api/search?query=a")).status, 429);
});

test("Expect: 100-continue is answered, and a chunked upload arrives whole", async (t) => {
  const { api, running } = await setUp(t, { hooks: [capAt(9)] });
  for (const path of ["/api/search", "/api/unread"]) {
    const line = wire(t, running, head(`POST ${path}`, "Expect: 100-continue", "Transfer-Encoding: chunked", CLOSE));
    await until(() => line.received.startsWith("HTTP/1.1 100"));
    line.socket.write("3;ext=1\r\nabc\r\n2\r\nde\r\n0\r\n\r\n");
    assert.match(await line.closed, /HTTP\/1.1 200/);
  }
  assert.deepEqual(
    api.seen.map(({ body }) => String(body)),
    ["abcde", "abcde"],
  );
});

test("a body reaches the upstream under any method", async (t) => {
  const { api, running } = await setUp(t);
  const body = randomBytes(100_000);
  for (const method of ["GET", "DELETE", "PUT", "PATCH", "OPTIONS"]) {
    for (const headers of [{ "content-length": body.length }, { "transfer-encoding": "chunked" }]) {
      assert.equal((await send(running, "/api/x", { method, body, headers })).status, 200);
      assert.ok(api.seen.at(-1).body.equals(body), method);
    }
  }
});

test("an HTTP/1.0 caller gets a stream with no chunk framing", async (t) => {
  const { running } = await setUp(t, {}, (_, res) => res.write("ab", () => res.end("cd")));
  assert.match(await wire(t, running, "GET /api/x HTTP/1.0\r\n\r\n").closed, /^HTTP\/1.1 200.*\r\n\r\nabcd$/s);
});

test("a caller that half-closes still gets its replies, in order", async (t) => {
  const { running } = await setUp(t, {}, ({ url }, res) =>
    setTimeout(() => sendJson(res, { url }), url === "/1" ? 40 : 0),
  );
  for (const last of [head("GET /api/2"), head("GET /api/2", CLOSE)]) {
    const line = wire(t, running, head("GET /api/1") + last);
    line.socket.end();
    assert.match(await line.closed, /"\/1".*"\/2"/s);
  }
});

test("requests pipelined past the limit are refused, in order", async (t) => {
  const { api, running } = await setUp(t);
  const text = await wire(t, running, head("GET /api/x").repeat(256) + head("GET /api/x", CLOSE)).closed;
  assert.match(text.slice(text.lastIndexOf("HTTP/1.1")), /^HTTP\/1.1 503.*More than 256 requests/s);
  assert.equal(api.seen.length, 256);
});

test("an offer of h2c is declined, and its body is kept", async (t) => {
  const { api, running } = await setUp(t);
  const offer = [
    "Connection: Upgrade, HTTP2-Settings",
    "Upgrade: h2c",
    "HTTP2-Settings: AAMAAABk",
    "Content-Length: 2",
  ];
  const line = wire(t, running, `${head("POST /api/x", ...offer)}hi`);
  await until(() => line.received);
  line.socket.write(head("GET /api/y", CLOSE));
  const text = await line.closed;
  assert.equal(text.match(/HTTP\/1.1 200/g).length, 2);
  const { body, headers } = api.seen.find(({ method }) => method === "POST");
  assert.deepEqual([String(body), headers.upgrade, headers["http2-settings"]], ["hi", undefined, undefined]);
});

test("malformed and ambiguous requests reach no upstream", async (t) => {
  const { api, running } = await setUp(t);
  const requests = [
    `${head("POST /api/x", "Content-Length: 5", "Transfer-Encoding: chunked")}0\r\n\r\n`,
    `${head("POST /api/x", "Content-Length: 1", "Content-Length: 2")}ab`,
    `${head("POST /api/x", "Transfer-Encoding: gzip, chunked", CLOSE)}0\r\n\r\n`,
    head("GET /api/x", "Bad Name: 1"),
    head(`CONNECT ${new URL(api.url).host}`, CLOSE),
    head("OPTIONS *", CLOSE),
    "nonsense\r\n\r\n",
  ];
  for (const text of requests) {
    assert.match(await wire(t, running, text).closed, /^HTTP\/1.1 (400|501).*proxy-status: spendgate/s, text);
  }
  assert.equal(api.seen.length, 0);
});

test("a URL with unescaped UTF-8 is told to percent-encode it", async (t) => {
  const { running } = await setUp(t);
  const text = await wire(t, running, head("GET /api/search?q=\xc3\xa9", CLOSE)).closed;
  assert.match(text, /^HTTP\/1.1 400.*Percent-encode/s);
});

test("a redirect is not followed, and one within the upstream leads back through the gateway", async (t) => {
  const api = await upstream(t, ({ headers }, res) => res.writeHead(307, { location: headers["x-to"] }).end());
  const running = await gateway(t, { config: policy(`${api.url}/v1`) });
  const cases = [
    [`${api.url}/v1/b?x=1`, "/s/me/api/b?x=1"],
    ["c", "/s/me/api/c"],
    ["https://elsewhere.invalid/v1/b", "https://elsewhere.invalid/v1/b"],
    ["/login", `${api.url}/login`],
  ];
  for (const [to, location] of cases) {
    assert.equal((await send(running, "/s/me/api/a", { headers: { "x-to": to } })).headers.location, location);
  }
  assert.equal(await used(running, { "x-session-id": "me" }), cases.length);
  assert.equal(api.seen.length, cases.length);
});

for (const [coding, compress] of Object.entries({ gzip: gzipSync, br: brotliCompressSync, deflate: deflateSync })) {
  test(`a ${coding} reply is spliced, passed as it is, and served from the cache to a caller without ${coding}`, async (t) => {
    const packed = compress('{"id":12345678901234567890}');
    const { running } = await setUp(t, { hooks: [capAt(2), warnAtFirst] }, (_, res) =>
      res.writeHead(200, { "content-type": "application/json", "content-encoding": coding, etag: '"e"' }).end(packed),
    );
    const headers = { "accept-encoding": coding };
    const spliced = await send(running, "/api/search?query=a", { headers });
    assert.deepEqual((await send(running, "/api/search?query=b", { headers })).bytes, packed);
    const cached = await send(running, "/api/search?query=a");
    for (const reply of [spliced, cached]) {
      assert.match(reply.text, /^\{"spendgate":\{.*\},"id":12345678901234567890\}$/);
      assert.deepEqual([reply.headers["content-encoding"], reply.headers.etag], [undefined, undefined]);
    }
    assert.equal(cached.json.spendgate.messages, undefined);
  });
}

test("the upstream's Retry-After reaches the caller", async (t) => {
  const { running } = await setUp(t, {}, (_, res) => sendJson(res, { slow: true }, 429, { "Retry-After": "7" }));
  const { status, headers, json } = await send(running, "/api/search");
  assert.deepEqual(
    [status, headers["retry-after"], headers["proxy-status"], json],
    [429, "7", undefined, { slow: true }],
  );
});

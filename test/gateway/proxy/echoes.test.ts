import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { Mask } from "../../../gateway/proxy/mask.ts";
import { capAt, send, setUp } from "./support.ts";

const injected = {
  headers: { authorization: "Bearer hush-header-value" },
  query: { api_key: "hush/query+value", engine: "shopping_and_more_things" },
};
const stars = (text) => "*".repeat(text.length);

function echo({ url, headers }, res) {
  const failed = url.includes("fail");
  const text = JSON.stringify({ next: url, said: failed || url.includes("trace") ? headers.authorization : "" });
  const zipped = headers["accept-encoding"] === "gzip";
  const body = zipped ? gzipSync(text) : Buffer.from(text);
  const coding = zipped && { "content-encoding": "gzip" };
  res.writeHead(failed ? 401 : 200, { "content-type": "application/json", "content-length": body.length, ...coding });
  res.end(body);
}

for (const coding of ["identity", "gzip"]) {
  test(`an injected key that the upstream echoes in a body (${coding}) reaches neither caller nor cache`, async (t) => {
    const { running } = await setUp(t, { api: injected, hooks: [capAt(3)] }, echo);
    const ask = (query, method) =>
      send(running, `/api/search?query=${query}`, { method, headers: { "accept-encoding": coding } });
    const next = `/search?query=a&api_key=${stars("hush%2Fquery%2Bvalue")}&engine=shopping_and_more_things`;
    assert.deepEqual((await ask("a")).json, { next, said: "" });
    assert.equal((await ask("fail")).json.said, `Bearer ${stars("hush-header-value")}`);
    assert.equal((await ask("trace", "TRACE")).json.said, `Bearer ${stars("hush-header-value")}`);
    const { json } = await ask("a");
    assert.deepEqual([json.spendgate.cached, json.next], [true, next]);
  });
}

test("a good reply from an upstream with only a header key stays compressed", async (t) => {
  const { running } = await setUp(t, { api: { headers: injected.headers } }, echo);
  const { headers, bytes } = await send(running, "/api/search", { headers: { "accept-encoding": "gzip" } });
  assert.equal(headers["content-encoding"], "gzip");
  assert.deepEqual(bytes, gzipSync(JSON.stringify({ next: "/search", said: "" })));
});

test("an error with a coding and no body passes", async (t) => {
  const respond = (_, res) => res.writeHead(404, { "content-encoding": "gzip", "content-length": 0 }).end();
  const { running } = await setUp(t, { api: injected }, respond);
  assert.equal((await send(running, "/api/search")).status, 404);
});

test("a secret is masked wherever the body is split, and nothing else changes", () => {
  const secret = "abaab";
  const pieces = fc.array(fc.string({ unit: fc.constantFrom("a", "b", "ab", "aab", "\n"), maxLength: 6 }));
  const property = fc.property(pieces, (texts) => {
    const mask = new Mask([Buffer.from(secret)]);
    const passed = texts.map((text) => mask.push(Buffer.from(text))).join("");
    assert.ok(secret.startsWith(mask.end().toString()));
    assert.equal(passed + mask.end(), texts.join("").replaceAll(secret, stars(secret)));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
